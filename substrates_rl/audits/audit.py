"""`audit`: finds what a sprite size hides in each substrate, and the smallest safe size."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from substrates_rl._util import files
from substrates_rl._util.outputs import OutputFolder
from substrates_rl._util.terminal import progress_bar
from substrates_rl.audits.confusions import Confusion, Tiles
from substrates_rl.audits.survey import RESCALINGS, SMALL_SIZES, survey
from substrates_rl.config.settings import Count, Settings, Whole, setting
from substrates_rl.engine.catalogue import load_substrate, melting_pot_names
from substrates_rl.engine.level import FULL_SPRITE_SIZE
from substrates_rl.plugins.references import substrate_label
from substrates_rl.runtime.pool import Pool
from substrates_rl.runtime.resources import usable_cores

DEFAULT_STEPS = 600


class _Options(Settings):
    sprite_size: Literal[1, 2, 4] = setting(1, "the sprite size to audit")
    steps: Count = setting(DEFAULT_STEPS, "steps of random play, within one episode")
    seed: Whole = setting(0, "the episode's random seed", ge=0)


def audit(
    substrates: str | Sequence[str],
    sprite_size: int = 1,
    *,
    steps: int = DEFAULT_STEPS,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    progress: bool = False,
) -> list[dict[str, Any]]:
    """Finds the objects that look different at sprite size 8, but alike at a smaller size.

    docs/guides/observations.md describes the method.

    Args:
        substrates: One or more substrate names. "all" stands for every Melting Pot substrate.
        sprite_size: The size to report on: 1, 2 or 4.
        steps: The maximum number of steps of random play, within one episode.
        seed: Seeds the episode and the actions.
        out: A folder for a picture of each substrate's confused tiles. With None, none is drawn.
        progress: Shows a progress bar on standard error.

    Returns:
        A dict for each distinct substrate, in the order given, with the keys `substrate`,
        `sprite_size`, `steps`, `distinct_tiles`, `confusions`, `headings_hidden`, `mattering`,
        `recommendation` and `picture`.

    Raises:
        InputError: If an argument is invalid, a substrate is unknown or cannot be audited, or a
            file of the user's would be overwritten.
        RunError: If the engine or a worker fails.
    """
    options = _Options().replace(sprite_size=sprite_size, steps=steps, seed=seed)
    given = [substrates] if isinstance(substrates, str) else substrates
    groups = [
        melting_pot_names() if n.lower() == "all" else [load_substrate(n).name] for n in given
    ]
    names = list(dict.fromkeys(name for group in groups for name in group))
    folder = Path(out).expanduser() if out else None
    pictures = [
        f"{substrate_label(n).replace('/', '_')}-size{options.sprite_size}.png" for n in names
    ]
    if folder:
        from substrates_rl.audits.picture import is_such_a_picture

        files.make_folder(folder)
        outputs = OutputFolder(folder, "--out", is_such_a_picture)
        outputs.refuse_users_files(pictures)
    results = {}
    build = functools.partial(_Auditor, options, bool(folder))
    workers = max(1, min(usable_cores(), len(names)))
    with Pool(workers, build, may_fork=True) as pool, progress_bar(progress) as bar:
        task = bar.add_task("Auditing", total=len(names), status="")
        for index, (result, png) in pool.distribute("audit", names):
            if folder:
                outputs.write(pictures[index], png)
            results[index] = {**result, "picture": folder and str(folder / pictures[index])}
            bar.update(task, advance=1, status=names[index])
        bar.update(task, status="")
    return [results[index] for index in range(len(names))]


class _Auditor:
    def __init__(self, options: _Options, draws: bool, context: object) -> None:
        self._options, self._draws = options, draws

    def audit(self, name: str) -> tuple[dict[str, Any], bytes]:
        size = self._options.sprite_size
        seen = survey(load_substrate(name), self._options.steps, self._options.seed)
        tiles = Tiles(seen)
        found = {(s, way): tiles.confusions(s, way) for s in SMALL_SIZES for way in RESCALINGS}
        hidden = {key: [c.things for c in pairs if c.matters] for key, pairs in found.items()}
        safe = next(
            (key for key, pairs in hidden.items() if not pairs), (FULL_SPRITE_SIZE, "engine")
        )
        confusions = {way: found[size, way] for way in RESCALINGS}
        png = b""
        if self._draws:
            from substrates_rl.audits.picture import draw_confusions

            png = draw_confusions(substrate_label(name), size, confusions)
        result = {
            "substrate": name,
            "sprite_size": size,
            "steps": seen.steps,
            "distinct_tiles": {
                "full": len(tiles.cells),
                **{way: tiles.distinct(size, way) for way in RESCALINGS},
            },
            "confusions": {way: list(map(_as_dict, pairs)) for way, pairs in confusions.items()},
            "headings_hidden": {way: tiles.hides_headings(size, way) for way in RESCALINGS},
            "mattering": {
                way: {str(s): list(map(list, hidden[s, way])) for s in SMALL_SIZES}
                for way in RESCALINGS
            },
            "recommendation": {"sprite_size": safe[0], "rescale": safe[1]},
        }
        return result, png


def _as_dict(confusion: Confusion) -> dict[str, Any]:
    return {
        "things": list(confusion.things),
        "share": confusion.share,
        "exact": confusion.exact,
        "matters": confusion.matters,
        "sprites": [list(cell.sprites) for cell in confusion.cells],
    }
