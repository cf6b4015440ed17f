"""A run's pool of partners: their frozen weights, their records, and when they join and leave."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from substrates_rl._util.seeds import derive_seed
from substrates_rl.buffers.shared import SharedArrays
from substrates_rl.config.league import DiverseOptions
from substrates_rl.config.schedule import Progress, Schedule
from substrates_rl.leagues.diverse.bonuses import EventRates, Prices, Tally
from substrates_rl.leagues.diverse.payoffs import Payoffs
from substrates_rl.leagues.diverse.preferences import Preferences, describe, draw_switch_rule
from substrates_rl.leagues.partners import DIVERSE, IDLE, PAST, RANDOM, Partner, side
from substrates_rl.leagues.spec import WEIGHTS, LeagueSpec

# Shares of the partners' training. A sudden change would break the ways in which they meet.
LEAGUE = "league"
_STRENGTH = Schedule(0, 1, end=0.55, hold=0.15 / 0.55)  # In shares of the partners' training.


class PoolView(NamedTuple):
    """What the workers know of the pool during one rollout."""

    partners: tuple[Partner, ...]
    trains_partners: bool  # Every seat learns, with preferences of its own.
    strength: float  # From 0 to 1, as their preferences take the place of exploration.
    origin: float  # The orientation at which all start, and which the network is given as 0.
    kinds: dict[str, float]  # As `EventRates.counts`.
    prices: Prices
    best_responses: dict[Preferences, Preferences]  # By a partner's preferences.


class Meeting(NamedTuple):
    """One finished episode of a league."""

    partners: tuple[str, ...]  # Their distinct names. Self-play has none.
    learners: int
    steps: int
    per_capita_return: float  # The learners'.


class LeagueReport(NamedTuple):
    """One worker's part of a rollout."""

    meetings: list[tuple[int, Meeting]]  # With their environments.
    tallies: list[Tally]  # [env]
    in_play: set[int]  # The pool's slots that running episodes use.


class PartnerPool:
    """Lives in the main process, and changes only between rollouts.

    Attributes:
        memory: The matrix that the workers act with: the learners' networks, and then the slots.
    """

    def __init__(self, spec: LeagueSpec, seed: int) -> None:
        self._spec, self._options, self._seed = spec, spec.options, seed
        self.memory = SharedArrays(spec.arrays)
        self._partners = {IDLE: Partner(IDLE, "idle"), RANDOM: Partner(RANDOM, "random")}
        self._rates, self._payoffs = EventRates(), Payoffs()
        self._best_responses: dict[Preferences, Preferences] = {}
        self._trains_partners = isinstance(self._options, DiverseOptions)
        self._progress = 0.0  # Of the partners' training.
        self._snapshots, self._snapshot_at = 0, 0

    def view(self) -> PoolView:
        rates, options, origin = self._rates, self._options, 0.0
        if isinstance(options, DiverseOptions) and not rates.is_zero_sum:
            origin = options.first_orientation / 90
        return PoolView(
            tuple(self._partners.values()),
            self._trains_partners,
            _STRENGTH.at(Progress(share=self._progress)),
            origin,
            rates.counts(),
            rates.prices(),
            self._best_responses,
        )

    def begin(self, networks: np.ndarray) -> None:
        """Where snapshots are the only partners, the first is of the weights at the start."""
        if not (self._trains_partners or self._options.idle or self._options.random):
            self.publish(networks)
            self._freeze(0)
            self._add_snapshot(0, 0)

    def publish(self, networks: np.ndarray) -> None:
        """Copies in the learners' weights, [network, size]."""
        self.memory[WEIGHTS][: len(networks)] = networks

    def after_rollout(self, reports: Sequence[LeagueReport], progress: Progress) -> dict[str, Any]:
        """Takes in the workers' reports, grows if that is due, and returns the league's metrics."""
        by_env = sorted((x for report in reports for x in report.meetings), key=lambda x: x[0])
        meetings = [meeting for _, meeting in by_env]
        tallies = [tally for report in reports for tally in report.tallies]
        self.record(meetings, tallies)
        line = self._metrics(meetings, tallies)
        self.grow(progress, {slot for report in reports for slot in report.in_play})
        return line

    def record(self, meetings: Sequence[Meeting], tallies: Sequence[Tally]) -> None:
        if self._trains_partners:
            self._rates.add(tallies)
            self._payoffs.add(tallies)
        for meeting in meetings:
            key = side(meeting.learners, len(self._spec.roles))
            for partner in filter(None, map(self._partners.get, meeting.partners)):
                after = getattr(partner, key).after(
                    1000 * meeting.per_capita_return / meeting.steps
                )
                self._partners[partner.name] = dataclasses.replace(partner, **{key: after})

    def grow(self, progress: Progress, in_play: Collection[int]) -> None:
        """Freezes the published weights if that is due.

        A slot in `in_play` is never overwritten, so a partner stays the same for a whole episode.
        """
        options, agent_steps = self._options, progress.agent_steps
        gap = max(options.snapshot_steps, self._snapshot_at // options.pool_size)
        if self._trains_partners and isinstance(options, DiverseOptions):
            self._progress = progress.towards(options.partner_steps)
        ends_training = self._trains_partners and self._progress >= 1
        taken = {*in_play, *(partner.slot for partner in self._partners.values())}
        free = [slot for slot in range(self._spec.slots) if slot not in taken]
        if not free or not (ends_training or agent_steps - self._snapshot_at >= gap):
            return
        self._freeze(slot := free[0])
        self._snapshot_at = agent_steps
        if ends_training:
            self._add_diverse(slot, agent_steps)
        else:
            self._add_snapshot(slot, agent_steps)
        if len(self._slots()) > options.pool_size:
            del self._partners[self._least_distinct().name]

    def _metrics(self, meetings: Sequence[Meeting], tallies: Sequence[Tally]) -> dict[str, Any]:
        liked, disliked = sum(x.liked for x in tallies), sum(x.disliked for x in tallies)
        returns: dict[str, list[float]] = {}
        for meeting in meetings:
            for name in meeting.partners or ("self",):
                returns.setdefault(name, []).append(meeting.per_capita_return)
        return {
            "partner_returns": {name: float(np.mean(x)) for name, x in sorted(returns.items())},
            "trains_partners": self._trains_partners,
            "liked_share": liked / (liked + disliked) if liked + disliked else None,
        }

    def state(self) -> dict[str, Any]:
        """Returns what a checkpoint must keep, as tensors and plain data."""
        weights = self.memory[WEIGHTS]
        return {
            "partners": list(map(dataclasses.asdict, self._partners.values())),
            "weights": {s: torch.tensor(weights[self._spec.rows(s)]) for s in self._slots()},
            "rates": dataclasses.asdict(self._rates),
            "payoffs": self._payoffs.state(),
            "trains_partners": self._trains_partners,
            "progress": self._progress,
            "snapshots": self._snapshots,
            "snapshot_at": self._snapshot_at,
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        self._partners = {stored["name"]: Partner.from_dict(stored) for stored in state["partners"]}
        for slot, weights in state["weights"].items():
            self.memory[WEIGHTS][self._spec.rows(slot)] = weights.numpy()
        self._rates, self._payoffs = EventRates(**state["rates"]), Payoffs(state["payoffs"])
        self._best_responses = self._payoffs.best_responses()
        self._trains_partners, self._progress = state["trains_partners"], state["progress"]
        self._snapshots, self._snapshot_at = state["snapshots"], state["snapshot_at"]

    def _slots(self) -> list[int]:
        return sorted({x.slot for x in self._partners.values() if x.slot is not None})

    def _freeze(self, slot: int) -> None:
        """Keeps one network for each role. A role's agents take turns."""
        by_role = self._spec.networks_by_role.values()
        sources = [networks[self._snapshots % len(networks)] for networks in by_role]
        self.memory[WEIGHTS][self._spec.rows(slot)] = self.memory[WEIGHTS][sources]
        self._snapshots += 1

    def _add_snapshot(self, slot: int, agent_steps: int) -> None:
        name = f"past {agent_steps:,}"
        self._partners[name] = Partner(name, "past", agent_steps, slot)

    def _add_diverse(self, slot: int, agent_steps: int) -> None:
        options = self._options
        assert isinstance(options, DiverseOptions)
        generator = np.random.default_rng(derive_seed(self._seed, "pool"))
        kinds, benefits = self._rates.counts(), self._payoffs.benefits()
        for number in range(options.partners):
            rule = draw_switch_rule(kinds, benefits, options.style, generator)
            name = f"{DIVERSE} {number}: {describe(rule, kinds)}"
            self._partners[name] = Partner(name, "diverse", agent_steps, slot, rule)
        self._trains_partners, self._best_responses = False, self._payoffs.best_responses()

    def _least_distinct(self) -> Partner:
        """Returns the snapshot that is closest in time to its neighbours. The newest stays."""
        past = [partner for partner in self._partners.values() if partner.kind == PAST]
        steps = np.array([0, *(partner.agent_steps for partner in past)])
        return past[int(np.argmin(steps[2:] - steps[:-2]))]
