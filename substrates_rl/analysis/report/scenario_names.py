"""Names the scenarios of a report, so that scores from different games are never one measure."""

import collections
import hashlib
import json
from collections.abc import Sequence
from typing import NamedTuple

from scenarios.spec import BUILT_IN_NAMES
from substrates_rl.analysis.report.evaluations import Score
from substrates_rl.players.strangers import STRANGERS_SCENARIOS
from substrates_rl.plugins.identity import digest
from substrates_rl.plugins.references import is_reference, substrate_label
from substrates_rl.runs.variants import map_label


class _Game(NamedTuple):
    """A scenario, and the game in which it was played."""

    scenario: str
    cast: str | None  # A hash of who sat where. None if the name says it all.
    changes: tuple[str, ...] = ()
    players: int | None = None
    code: str | None = None  # Describes a user's substrate or a modified tree.


def by_scenario(scores: Sequence[Score]) -> dict[str, list[Score]]:
    """Groups scores by scenario and game, in their order.

    A built-in scenario has its plain name in each run's training game, whichever that is. Such a
    score also counts in the measure of that very game, if other runs have visited it.
    """
    visited = {_game(score) for score in scores if not _is_at_home(score)}
    groups: dict[tuple[_Game, bool], list[Score]] = collections.defaultdict(list)
    for score in scores:
        game = _game(score)
        if _is_at_home(score):
            cast = game.cast if _has_strangers(score) else None
            groups[_Game(game.scenario, cast), True].append(score)
        if game in visited:
            groups[game, False].append(score)
    names = {
        (game, at_home): game.scenario if at_home else _name(game, group, visited)
        for (game, at_home), group in groups.items()
    }
    casts = collections.Counter(name for (game, _), name in names.items() if game.cast)
    named: dict[str, list[Score]] = collections.defaultdict(list)
    for key, name in names.items():
        cast = key[0].cast
        named[f"{name}-{cast[:6]}" if cast and casts[name] > 1 else name] += groups[key]
    order = {id(score): place for place, score in enumerate(scores)}
    return {name: sorted(group, key=lambda s: order[id(s)]) for name, group in named.items()}


def _name(game: _Game, scores: list[Score], games: set[_Game]) -> str:
    namesakes = [other for other in games if other.scenario == game.scenario]
    namesakes = [other for other in namesakes if other.changes == game.changes]
    # A built-in scenario of the run's own substrate, whose plain name is taken.
    guests = [s for s in scores if _follows_the_run(s) and not _is_elsewhere(s)]
    parts = list(game.changes)
    if game.players and (
        any(s.run.config.players or game.players != len(s.run.config.roles or ()) for s in guests)
        or any(other.players not in (None, game.players) for other in namesakes)
    ):
        parts.append(f"players={game.players}")
    if game.code and (
        any(_is_official(score) or _has_other_code(score) for score in scores)
        or any(other.code != game.code for other in namesakes)
    ):
        parts.append(game.code)
    if not parts and guests:
        parts.append("unchanged game")
    return f"{game.scenario} ({', '.join(parts)})" if parts else game.scenario


def _game(score: Score) -> _Game:
    row, code = score.scenario, _code(score)
    name, cast = row["name"], row.get("sha256")
    if _is_elsewhere(score) and not _is_official(score):
        name = f"{substrate_label(row['substrate'])}:{name}"
    if _has_strangers(score):  # Each run of one evaluation meets the others.
        cast = hashlib.sha256(json.dumps(score.cast).encode()).hexdigest()
    changes = [f"{key}={value}" for key, value in sorted(row.get("substrate_options", {}).items())]
    if text := row.get("map"):
        changes.append(f"map={map_label(text)}")
    kind = "substrate code" if is_reference(row["substrate"]) else "modified content"
    described = f"{kind} {code[:6]}" if code else None
    if _is_official(score):
        return _Game(name, None, tuple(changes), None, described)
    return _Game(name, cast, tuple(changes), row.get("players"), described)


def _code(score: Score) -> str | None:
    if "game_sha256" in score.scenario:
        return score.scenario["game_sha256"]
    # Earlier releases recorded the tree, but not a user's substrate file.
    trained = {} if _is_elsewhere(score) else score.run.sources.get("substrate", {})
    return digest({**trained, "content": score.content}) or None


def _has_other_code(score: Score) -> bool:
    return _code(score) != (digest(score.run.sources.get("substrate", {})) or None)


def _is_at_home(score: Score) -> bool:
    row, config = score.scenario, score.run.config
    is_as_trained = row.get("in_training_game", True)
    if "game_sha256" not in row:  # The old flag ignores the code, and is false if any run is away.
        game = row.get("substrate_options"), row.get("map"), row.get("players")
        trained = config.substrate_options, config.map, len(config.roles or ())
        is_as_trained |= row.get("runs", 1) > 1 and game == trained
        is_as_trained &= not (_is_elsewhere(score) or _has_other_code(score))
    return _follows_the_run(score) and bool(is_as_trained)


def _follows_the_run(score: Score) -> bool:
    """Whether the scenario is played in a run's own game, unless the user changes that."""
    return score.scenario["name"] in BUILT_IN_NAMES or _has_strangers(score)


def _has_strangers(score: Score) -> bool:
    return score.scenario["name"] in STRANGERS_SCENARIOS


def _is_elsewhere(score: Score) -> bool:
    played, trained = score.scenario["substrate"], score.run.config.substrate
    return substrate_label(played) != substrate_label(trained)


def _is_official(score: Score) -> bool:
    """By its name, as a row's `official` is also false for a changed game or privileged agents."""
    substrate, _, number = score.scenario["name"].partition(f"{score.scenario['substrate']}_")
    return not substrate and number[:1].isdigit()
