"""`schelling`: a Schelling diagram, and the tests of a dilemma from Hughes et al. (2018)."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any, Literal

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from scenarios.scoring import Estimate, estimate
from substrates_rl._util.wording import counted
from substrates_rl.analysis import figures
from substrates_rl.analysis.mixtures import Arena, Mixture
from substrates_rl.analysis.saving import MixtureResult, write_result
from substrates_rl.config.game import game_settings
from substrates_rl.errors import InputError
from substrates_rl.evaluation.runner import DEFAULT_EPISODES, Limits
from substrates_rl.players.populations import PopulationLike, load_populations
from substrates_rl.plugins.trust import Trust


@dataclasses.dataclass(frozen=True)
class Schelling(MixtureResult):
    """The result of `schelling`. Lists are indexed by the number of other cooperators.

    Attributes:
        populations: The names of the cooperators and of the defectors.
        cooperator_returns: A cooperator's return in each episode, [other cooperators][episode].
        defector_returns: The same for a defector.
        game: What was played, with the number of episodes and the seed.
    """

    command = "schelling"

    populations: list[str]
    cooperator_returns: list[np.ndarray]
    defector_returns: list[np.ndarray]
    game: dict[str, Any]

    @property
    def cooperators(self) -> list[float]:
        """A cooperator's mean return."""
        return [float(returns.mean()) for returns in self.cooperator_returns]

    @property
    def defectors(self) -> list[float]:
        """A defector's mean return."""
        return [float(returns.mean()) for returns in self.defector_returns]

    @property
    def gains(self) -> dict[str, Estimate]:
        """The four differences that decide a dilemma, with intervals paired by episode."""
        cooperate, defect = self.cooperator_returns, self.defector_returns
        return {
            "cooperation_over_defection": estimate(cooperate[-1] - defect[0]),
            "cooperation_over_being_exploited": estimate(cooperate[-1] - cooperate[0]),
            "fear": estimate(defect[0] - cooperate[0]),
            "greed": estimate(defect[-1] - cooperate[-1]),
        }

    @property
    def fear(self) -> bool:
        """Whether defecting pays better when no other player cooperates."""
        return self.defectors[0] > self.cooperators[0]

    @property
    def greed(self) -> bool:
        """Whether defecting pays better when all the others cooperate."""
        return self.defectors[-1] > self.cooperators[-1]

    @property
    def dilemma(self) -> bool:
        """Whether mutual cooperation beats mutual defection and being exploited, with a motive."""
        cooperation_pays = self.cooperators[-1] > max(self.defectors[0], self.cooperators[0])
        return cooperation_pays and (self.fear or self.greed)

    @property
    def within_noise(self) -> bool:
        """Whether the intervals of `gains` allow the opposite answer for `dilemma`."""
        verdicts = set()
        for end, unknown in (("low", -np.inf), ("high", np.inf)):
            ends = [getattr(gain, end) for gain in self.gains.values()]
            first, second, fear, greed = ((unknown if x is None else x) > 0 for x in ends)
            verdicts.add(first and second and (fear or greed))
        return len(verdicts) > 1

    def verdict(self) -> str:
        """Says in a sentence or two whether the game is a dilemma, and why."""
        motives = " and ".join(["fear"] * self.fear + ["greed"] * self.greed)
        if self.dilemma:
            text = f"It is a social dilemma, by {motives}."
        elif self.cooperators[-1] <= self.defectors[0]:
            text = "It is no social dilemma: all cooperating does not beat all defecting."
        elif self.cooperators[-1] <= self.cooperators[0]:
            text = "It is no social dilemma: all cooperating does not beat being exploited."
        else:
            text = "It is no social dilemma: there is neither fear nor greed."
        return text + " The intervals allow the opposite; play more episodes." * self.within_noise

    def rows(self) -> list[dict[str, Any]]:
        """Lists each number of other cooperators, with both returns and their 95% intervals."""
        rows: list[dict[str, Any]] = [
            {"other_cooperators": n} for n in range(len(self.cooperators))
        ]
        for side, returns in (
            ("cooperator", self.cooperator_returns),
            ("defector", self.defector_returns),
        ):
            for row, by_episode in zip(rows, returns, strict=True):
                row.update(
                    zip((side, f"{side}_low", f"{side}_high"), estimate(by_episode), strict=True)
                )
        return rows

    def as_dict(self) -> dict[str, Any]:
        """Returns the result as plain data, as in `schelling --json`."""
        rows = self.rows()
        return {
            **self.game,
            "populations": self.populations,
            "cooperators": self.cooperators,
            "defectors": self.defectors,
            **{
                f"{side}s_ci95": [[row[f"{side}_low"], row[f"{side}_high"]] for row in rows]
                for side in ("cooperator", "defector")
            },
            "fear": self.fear,
            "greed": self.greed,
            "dilemma": self.dilemma,
            "within_noise": self.within_noise,
            "gains": {k: {"mean": x.mean, "ci95": [x.low, x.high]} for k, x in self.gains.items()},
        }

    @matplotlib.rc_context(figures.STYLE)
    def figure(self) -> Figure:
        """Draws the diagram."""
        figure, rows = Figure((5.5, 4), layout="constrained"), self.rows()
        axes, others = figure.subplots(), range(len(rows))
        for side, name, marker in zip(
            ("cooperator", "defector"), self.populations, "os", strict=True
        ):
            mean, low, high = (
                np.array([row[side + end] for row in rows], float) for end in ("", "_low", "_high")
            )
            label = f"a {side} ({name})"
            axes.errorbar(
                others, mean, [mean - low, high - mean], marker=marker, capsize=3, label=label
            )
        axes.set(xlabel="other players who cooperate", ylabel="return")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        figure.legend(loc="outside lower center", frameon=False)
        episodes = counted(self.game["episodes"], "episode")
        figures.add_caption(figure, f"{self.verdict()} Bars are 95% intervals over {episodes}.")
        return figure


def schelling(
    cooperators: PopulationLike,
    defectors: PopulationLike,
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
) -> Schelling:
    """Plays every mixture of two populations, from no cooperator to all.

    Args:
        cooperators: One population, as for `evaluate`.
        defectors: Another.
        episodes: The number of episodes of each mixture.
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
        The returns, and whether they make the game a social dilemma.

    Raises:
        InputError: If an argument is invalid, or a population cannot fill every seat of the game.
        RunError: If the engine or a worker fails.
    """
    limits = Limits(episodes=episodes, seed=seed, workers=workers)
    if len(sources := load_populations([cooperators, defectors], trust, substrate)) != 2:
        raise InputError(
            f"a Schelling diagram takes two populations, and these name {len(sources)}. Name one "
            "run, or RUN@STEP, for each side."
        )
    given = game_settings(substrate_options, players, map)
    arena = Arena(sources, substrate, given, trust, limits)
    with arena.saving(Schelling.command, out, resume) as folder:
        result = Schelling(arena.labels, *_play(arena, progress), arena.describe())
        if folder:
            write_result(result, folder)
    return result


def _play(arena: Arena, progress: bool) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Returns a cooperator's and a defector's returns, [other cooperators][episode].

    Seats may differ, so each episode is about another one, in turn. Only the players of that seat's
    role count in it, and the cooperators sit in the seats that follow it.
    """
    roles, count = np.array(arena.game.roles), arena.seats
    # In this order, any few episodes have the roles in about their proportions.
    places = [
        ((roles[:s] == roles[s]).sum() + 0.5) / (roles == roles[s]).sum() for s in range(count)
    ]
    subjects = np.argsort(places, kind="stable")
    after = (np.arange(count) - subjects[:, None]) % count  # [subject, seat]
    cooperating = [after <= others for others in range(count)]
    # With one role, any defector can stand for the subject, and both sides share their mixtures.
    defecting = [
        after < others if len(set(roles)) == 1 else (after > 0) & (after <= others)
        for others in range(count)
    ]
    seatings = [*cooperating, *defecting]
    played = arena.play([Mixture(0, 1, seating.tolist()) for seating in seatings], progress)
    turns = np.arange(len(played[0])) % count
    is_alike = arena.keys[0] == arena.keys[1]  # Then every player is a sample of both sides.
    has_role = roles == roles[subjects[turns], None]
    sides = [*cooperating, *(~seating for seating in defecting)]
    means = [
        returns.mean(1, where=has_role & (side[turns] | is_alike))
        for returns, side in zip(played, sides, strict=True)
    ]
    return means[:count], means[count:]
