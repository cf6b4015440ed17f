"""Writes docs/reference/config.md from the config's schema and the reward terms' docstrings."""

import inspect
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from benchmarks.measure import table
from substrates_rl.config.league import STYLES, DiverseOptions, LeagueOptions, PartnerStyle
from substrates_rl.config.schema import Config
from substrates_rl.config.settings import Settings
from substrates_rl.rewards.hook import REWARDS, _Fading

PAGE = Path(__file__).parent.parent / "docs" / "reference" / "config.md"
_COLUMNS = ("Key", "Default", "Meaning")
_GUIDES = {
    "observation": "observations.md",
    "network": "training.md#what-the-defaults-train",
    "rollout": "training.md#what-the-defaults-train",
    "ppo": "training.md#what-the-defaults-train",
    "replay": "training.md#the-replay",
    **dict.fromkeys(("dqn", "sac", "td3"), "training.md#dqn-sac-and-td3"),
    "co_players": "partners.md#co-players",
    "teaching": "partners.md#teachers",
}


def page() -> str:
    tables = (
        f"### `{name}`\n\n[The guide](../guides/{_GUIDES[name]}) has more on this table.\n\n"
        + _keys(kind)
        for name, kind in Config.tables().items()
    )
    terms = (f"### `{name}`\n\n{_arguments(kind)}" for name, kind in REWARDS.items())
    leagues = {"`past`": LeagueOptions(), "`diverse`, `hardest`": DiverseOptions()}
    styles = {f"`{name}`": PartnerStyle(**values) for name, values in STYLES.items()}
    return f"""# Config

This page lists every setting of a run. `python -m tools.config_page` makes it from the schema.

```toml
# job.toml
substrate = "coins"
steps = "2M"

[ppo]
learning_rate = 3e-4
```

```sh
substrates-rl plan --config job.toml --learning-rate 1e-4 --rollout-steps 64
```

Each key is also a flag, and flags override the file. `ppo.learning_rate` is `--ppo.learning-rate`,
or `--learning-rate` for short. A short flag keeps its table's name where it would be unclear
without it, as in `--rollout-steps`, `--replay-capacity` and `--teaching-cost`. Options are given
as `KEY=VALUE`, as in `--reward-options mix=0.5`. In Python, a table is a dict:
`srl.Config(substrate="coins", ppo={{"learning_rate": 3e-4}})`.

Counts may be written as `1_000_000`, `1e6` or `"1M"`. A
[point in a run](../guides/training.md#schedules) may be a share of the budget, agent steps or
seconds. A setting that would have no effect, such as `strangers` without `evaluate_steps`, is
refused. A [recipe](../guides/training.md#recipes) changes the defaults below.

## Top-level keys

{_keys(Config)}

## Tables

{_paragraphs(tables)}

## League options

These are the `league_options` of the built-in [leagues](../guides/partners.md#leagues), with each
league's defaults. `past` takes only the keys that have a default in its column.

{_side_by_side(DiverseOptions, leagues)}

### Partner styles

`league_options.style` names one of these columns, or is a table that changes some of the values of
`mixed`. The guide explains [what partners prefer](../guides/partners.md#what-partners-prefer).

{_side_by_side(PartnerStyle, styles)}

## Reward terms

These are the `reward_options` of the built-in [terms](../guides/rewards.md). Every term, including
your own, takes the first two.

{_keys(_Fading, prefix=False)}

{_paragraphs(terms)}
"""


def _keys(kind: type[Settings], prefix: bool = True) -> str:
    start = f"{kind.table}." if prefix and kind.table else ""
    rows = (
        [f"`{start}{name}`", _default(field.default), _meaning(kind, name)]
        for name, field in kind.model_fields.items()
        if name not in kind.tables()
    )
    return table(_COLUMNS, rows)


def _side_by_side(kind: type[Settings], columns: dict[str, Any]) -> str:
    rows = []
    for name in kind.model_fields:
        defaults = (_default(getattr(settings, name, None)) for settings in columns.values())
        rows.append([f"`{name}`", *defaults, _meaning(kind, name)])
    return table(("Key", *columns, "Meaning"), rows)


def _arguments(term: type) -> str:
    """Reads each argument's meaning from the `Args:` of the term's docstring."""
    text = re.sub(r"\n {8}", " ", inspect.getdoc(term) or "")
    meanings = dict(re.findall(r"(?m)^ {4}(\w+): (.*)", text))
    _, *options = inspect.signature(term).parameters.values()
    rows = ([f"`{x.name}`", _default(x.default), meanings[x.name]] for x in options)
    return table(_COLUMNS, rows)


def _default(value: Any) -> str:
    if isinstance(value, PartnerStyle):
        value = next(name for name, values in STYLES.items() if PartnerStyle(**values) == value)
    return "" if value in (None, (), {}) else f"`{json.dumps(value)}`"


def _meaning(kind: type[Settings], name: str) -> str:
    field = kind.model_fields[name]
    text = field.description or ""
    if get_origin(field.annotation) is Literal:
        text += f" ({', '.join(f'`{choice}`' for choice in get_args(field.annotation))})"
    return text


def _paragraphs(texts: Iterable[str]) -> str:
    return "\n\n".join(texts)


def main() -> None:
    PAGE.write_text(page(), "utf-8")


if __name__ == "__main__":
    main()
