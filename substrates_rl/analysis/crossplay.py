"""`crossplay`: the matrix of returns between populations or snapshots."""

import dataclasses
import itertools
import os
import textwrap
from collections.abc import Mapping
from typing import Any, Literal

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from scenarios.scoring import Estimate, estimate
from substrates_rl._util.wording import counted
from substrates_rl.analysis import figures
from substrates_rl.analysis.mixtures import Arena, Mixture
from substrates_rl.analysis.saving import MixtureResult, write_result
from substrates_rl.config.game import game_settings
from substrates_rl.evaluation.runner import DEFAULT_EPISODES, Limits
from substrates_rl.evaluation.variants import numbered
from substrates_rl.players.populations import Populations, load_populations
from substrates_rl.plugins.trust import Trust

_MOST_LABELLED = 12  # With more populations, the heat map's cells are too small for numbers.


@dataclasses.dataclass(frozen=True)
class Crossplay(MixtureResult):
    """The result of `crossplay`.

    Attributes:
        populations: Their names.
        estimates: [i][j] is the per-capita return of i's players beside j's, with its interval.
        game: What was played, with the number of episodes and the seed.
    """

    command = "crossplay"

    populations: list[str]
    estimates: list[list[Estimate]]
    game: dict[str, Any]

    @property
    def returns(self) -> list[list[Any]]:
        """[i][j] is the mean return of i's players beside j's."""
        return [[cell.mean for cell in row] for row in self.estimates]

    @property
    def short_names(self) -> list[str]:
        """The names without the folders that all share. Equal names are numbered."""
        shared = os.path.commonprefix(self.populations)  # noqa: RUF071
        start = max(shared.rfind("/") + 1, shared.rfind("@"))
        return numbered([name[start:] for name in self.populations])

    def rows(self) -> list[dict[str, Any]]:
        """Lists the matrix, with a row for each population and a column for each partner."""
        columns = [f"beside {name}" for name in self.short_names]
        return [
            {"population": name, **dict(zip(columns, row, strict=True))}
            for name, row in zip(self.short_names, self.returns, strict=True)
        ]

    def as_dict(self) -> dict[str, Any]:
        """Returns the result as plain data, as in `crossplay --json`."""
        return {
            **self.game,
            "populations": self.populations,
            "returns": self.returns,
            "ci95": [[[cell.low, cell.high] for cell in row] for row in self.estimates],
        }

    @matplotlib.rc_context(figures.STYLE)
    def figure(self) -> Figure:
        """Draws the heat map."""
        names, returns = self.short_names, np.array(self.returns)
        side = 3 + 0.55 * min(len(names), 2 * _MOST_LABELLED)
        figure = Figure((side + 1, side), layout="constrained")
        axes = figure.subplots()
        image = axes.imshow(returns, cmap="viridis")
        figure.colorbar(image, label="per-capita return", shrink=0.8)
        labels = [textwrap.fill(name, 24, max_lines=3) for name in names]
        axes.set_xticks(range(len(names)), labels, rotation=35, ha="right", rotation_mode="anchor")
        axes.set_yticks(range(len(names)), labels)
        axes.set(xlabel="beside the players of", ylabel="the players of")
        for (row, column), value in np.ndenumerate(returns) if len(names) <= _MOST_LABELLED else ():
            colour = "black" if value - returns.min() > 0.6 * np.ptp(returns) else "white"
            axes.text(column, row, figures.as_number(value), ha="center", va="center", color=colour)
        episodes = counted(self.game["episodes"], "episode")
        figures.add_caption(figure, f"Means over {episodes}. Each side fills half of the seats.")
        return figure


def crossplay(
    populations: Populations,
    *,
    episodes: int = DEFAULT_EPISODES,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    substrate: str | None = None,
    substrate_options: Mapping[str, Any] | None = None,
    players: int | None = None,
    map: str | os.PathLike[str] | None = None,
    workers: int | Literal["auto"] = "auto",
    trust: Trust = (),
    progress: bool = False,
    resume: bool = False,
) -> Crossplay:
    """Plays each population beside each other one, with half of the seats for each.

    Args:
        populations: A list of populations as for `evaluate`, a folder of runs, or RUN@all.
        episodes: The number of episodes of each pair.
        seed: Fixes the episodes, which are the same for every mixture.
        out: A folder for the episodes, which are saved as they finish, and then the result.
        substrate: The substrate. The default is the first trained population's game.
        substrate_options: Changes the game's parameters, as in a config.
        players: Changes the number of seats.
        map: Replaces the map, as in a config.
        workers: The number of processes, as for `evaluate`.
        trust: The user's files that a stored run may import.
        progress: Shows a progress bar on standard error.
        resume: Plays only the episodes that `out` does not hold yet.

    Returns:
        The matrix of returns. Its diagonal is self-play.

    Raises:
        InputError: If an argument is invalid, or a population cannot fill every seat of the game.
        RunError: If the engine or a worker fails.
    """
    limits = Limits(episodes=episodes, seed=seed, workers=workers)
    sources = load_populations(populations, trust, substrate)
    given = game_settings(substrate_options, players, map)
    arena = Arena(sources, substrate, given, trust, limits)
    # The sides swap seats from one episode to the next, since seats may differ.
    even, indices = np.arange(arena.seats) % 2 == 0, range(len(sources))
    pairs = list(itertools.combinations_with_replacement(indices, 2))
    mixtures = [Mixture(i, j, (even.tolist(), (~even).tolist())) for i, j in pairs]
    is_first = even ^ (np.arange(limits.episodes)[:, None] % 2 == 1)  # [episode, seat]
    with arena.saving(Crossplay.command, out, resume) as folder:
        cells = {}
        for (i, j), returns in zip(pairs, arena.play(mixtures, progress), strict=True):
            if arena.keys[i] == arena.keys[j]:
                cells[i, j] = cells[j, i] = estimate(returns.mean(1))
            else:
                cells[i, j], cells[j, i] = _of_side(returns, is_first), _of_side(returns, ~is_first)
        estimates = [[cells[i, j] for j in indices] for i in indices]
        result = Crossplay(arena.labels, estimates, arena.describe())
        if folder:
            write_result(result, folder)
    return result


def _of_side(returns: np.ndarray, has_seat: np.ndarray) -> Estimate:
    """Both seatings weigh the same, even if one had an episode more. Arrays: [episode, seat]."""
    by_episode = returns.mean(1, where=has_seat)
    by_seating = [by_episode[start::2].mean() for start in range(min(2, len(by_episode)))]
    return estimate(by_episode - by_episode.mean() + np.mean(by_seating))
