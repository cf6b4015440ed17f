"""What went into a population's training. Checkpoints hold this record, and pass it on."""

import contextlib
import dataclasses
import importlib.metadata
import itertools
import json
import platform
import re
import shlex
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from substrates_rl._util import files
from substrates_rl._util.addresses import scrubbed
from substrates_rl._util.text_files import read_toml
from substrates_rl.config.guard import CELLS
from substrates_rl.config.kept_copies import CONFIG_FILE, SOURCES_FILE
from substrates_rl.config.reward_list import listed
from substrates_rl.config.schema import BOTS_MARK, Config
from substrates_rl.errors import InputError
from substrates_rl.plugins.identity import Sources
from substrates_rl.plugins.references import as_text
from substrates_rl.plugins.run_reference import RunReference
from substrates_rl.runs.migrations.configs import migrated_config
from substrates_rl.runs.naming import checkpoint_paths

PROVENANCE_FILE, WEIGHTS_FILE = "provenance.json", "weights.jsonl"
_PACKAGES = ("substrates-rl", "dmlab2d", "torch", "numpy", "numba")
_LINEAGE = ("origin", "origin_sha256", "inherited_steps", "versions", "command")
_SECRET = re.compile(r"[\w.-]*(token|secret|passw(or)?d|[-_.]key|apikey)", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class Provenance:
    """The aids cover the agents that a run started from, too. See docs/reference/formats.md."""

    shared_weights: bool = False
    labels: bool = False
    reward_terms: tuple[str, ...] = ()
    heads: tuple[str, ...] = ()
    leagues: tuple[str, ...] = ()
    teacher: bool = False
    variant: bool = False
    co_players: tuple[str, ...] = ()
    privileged_in_training: tuple[str, ...] = ()
    trained_with_bots: bool = False
    origin: tuple[str, ...] = ()  # The agents that it started from, then theirs, and so on.
    origin_sha256: str | None = None
    inherited_steps: int | None = 0  # None if an earlier release did not record them.
    versions: Mapping[str, str] | None = None
    command: str | None = None

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        known = {field.name for field in dataclasses.fields(cls)} & stored.keys()
        values: dict[str, Any] = {
            key: tuple(stored[key]) if isinstance(stored[key], list) else stored[key]
            for key in known
        }
        return cls(**values)

    @classmethod
    def of_config(cls, config: Mapping[str, Any]) -> Self:
        """Reads the aids from a stored config of any release."""
        config = migrated_config(config)
        teaching = config.get("teaching", {})
        co_players, observed = config.get("co_players", {}), config["observation"].get("observe")
        return cls(
            shared_weights=config["network"]["sharing"] != "none",
            labels=CELLS in (observed or ()),
            reward_terms=_names(listed(config.get("reward"))),
            heads=_names(config.get("heads", ())),
            leagues=_names([config.get("league")]),
            teacher=any(map(teaching.get, ("cost", "final_cost", "partners"))),
            variant=any(map(config.get, ("substrate_options", "map", "early_options"))),
            co_players=_names(co_players["policies"] if co_players.get("seats") else ()),
        )

    def as_dict(self) -> dict[str, Any]:
        """Returns the record as plain data."""
        return json.loads(json.dumps(dataclasses.asdict(self)))

    def aids(self) -> list[str]:
        """Names each aid that was used, in a few words."""
        flags = {
            "shared weights": self.shared_weights,
            "labels": self.labels,
            "teacher": self.teacher,
            "changed game": self.variant,
            "official bots": self.trained_with_bots,
        }
        lists = {
            "reward": self.reward_terms,
            "heads": self.heads,
            "league": self.leagues,
            "co-players": self.co_players,
            "privileged in training": self.privileged_in_training,
        }
        named = [f"{aid} ({', '.join(names)})" for aid, names in lists.items() if names]
        return [*(aid for aid, is_used in flags.items() if is_used), *named]

    def describe(self, agent_steps: int) -> str:
        """Says in a sentence or two what went into agents that trained for `agent_steps`."""
        text = f"Trained for {agent_steps:,} agent steps"
        if self.origin:
            steps = self.inherited_steps
            inherited = "an unknown number of" if steps is None else f"{steps:,}"
            text += f", starting from {' < '.join(self.origin)} with {inherited} more"
        return f"{text}. Aids: {'; '.join(self.aids()) or 'none'}."

    def with_aids_of(self, other: "Provenance") -> Self:
        aids: dict[str, Any] = {
            name: _union(mine, theirs) if isinstance(mine, tuple) else mine or theirs
            for name, mine in vars(self).items()
            if name not in _LINEAGE
            for theirs in [getattr(other, name)]
        }
        return dataclasses.replace(self, **aids)

    def started_from(self, name: str, origin: "Provenance", agent_steps: int) -> Self:
        """Adds the aids and the steps of the agents called `name`."""
        earlier = origin.inherited_steps
        return dataclasses.replace(
            self.with_aids_of(origin),
            origin=(name, *origin.origin),
            inherited_steps=None if earlier is None else earlier + agent_steps,
        )

    def stamped(self) -> Self:
        """Adds this process's versions and command line."""
        return dataclasses.replace(self, versions=versions(), command=_command())


def pooled(records: Iterable[Provenance]) -> Provenance:
    """Joins several populations' records. An aid of any counts, and so do the most steps."""
    whole, *others = records
    for other in others:
        steps = whole.inherited_steps, other.inherited_steps
        differing: dict[str, Any] = {
            name: None for name in _LINEAGE if getattr(whole, name) != getattr(other, name)
        }
        differing["origin"] = _union(whole.origin, other.origin)
        differing["inherited_steps"] = None if None in steps else max(x or 0 for x in steps)
        whole = dataclasses.replace(whole.with_aids_of(other), **differing)
    return whole


def versions() -> dict[str, str]:
    installed = {package: importlib.metadata.version(package) for package in _PACKAGES}
    return installed | {"python": platform.python_version()}


def write_provenance(run: Path, provenance: Provenance, sources: Sources) -> None:
    for name, record in ((SOURCES_FILE, sources), (PROVENANCE_FILE, provenance.as_dict())):
        files.write_atomically(run / name, json.dumps(record, indent=2).encode())


def read_provenance(run: Path) -> Provenance:
    if (run / PROVENANCE_FILE).exists():
        return Provenance.from_dict(json.loads((run / PROVENANCE_FILE).read_bytes()))
    if checkpoint_paths(run):
        return _checkpoint(run).provenance
    with_bots = BOTS_MARK in (run / CONFIG_FILE).read_text("utf-8")
    aids = Provenance.of_config(stored_config(run).as_dict())
    return dataclasses.replace(aids, trained_with_bots=with_bots)


def read_sources(run: Path) -> Sources:
    """Runs of release 0.1.0 have their hashes in the checkpoints only."""
    if (run / SOURCES_FILE).exists():
        return json.loads((run / SOURCES_FILE).read_bytes())
    has_code = b".py:" in (run / CONFIG_FILE).read_bytes()
    return _checkpoint(run).sources if has_code and checkpoint_paths(run) else {}


def stored_config(run: Path) -> Config:
    """Reads a run's config as it stands, without looking at the files that it names."""
    return Config(**read_toml(run / CONFIG_FILE))


def log_weights(run: Path, agent_steps: int, sha256: str) -> None:
    line = json.dumps({"agent_steps": agent_steps, "sha256": sha256})
    with files.writing(run / WEIGHTS_FILE), (run / WEIGHTS_FILE).open("a") as file:
        file.write(f"{line}\n")


def weights_at(run: Path, agent_steps: int) -> str | None:
    """Returns the hash of a run's weights after that many steps, if it is known."""
    logged = {line["agent_steps"]: line["sha256"] for line in files.json_lines(run / WEIGHTS_FILE)}
    if agent_steps in logged:
        return logged[agent_steps]
    with contextlib.suppress(InputError):  # A report needs no checkpoints.
        return _checkpoint(RunReference.parse(run).at(agent_steps)).weights_sha256()
    return None


def _checkpoint(run: Path | RunReference) -> Any:
    """Reports can mostly do without torch, so it is imported only here."""
    from substrates_rl.runs.checkpoint import load_checkpoint

    return load_checkpoint(run)


def _command() -> str:
    """Checkpoints are shared, so this leaves out what a script's arguments hold of secrets."""
    program, *arguments = sys.argv or [""]
    is_ours = Path(program).name == "substrates-rl" or program.endswith("substrates_rl/__main__.py")
    words = ["substrates-rl"] if is_ours else ["python", program]
    for previous, word in itertools.pairwise(["", *arguments]):
        name, equals, _ = word.partition("=")
        if equals and _SECRET.fullmatch(name):
            words.append(f"{name}=...")
        else:
            is_secret = previous.startswith("-") and _SECRET.fullmatch(previous)
            words.append("..." if is_secret else scrubbed(word))
    return shlex.join(words)


def _names(plugins: Iterable[Any]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(as_text, filter(None, plugins))))


def _union(first: tuple[str, ...], second: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(first + second))
