"""`evaluate`: plays a population in scenarios, on every core, and scores it."""

import dataclasses
import os
import warnings
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from scenarios.baselines import Baselines
from scenarios.spec import Scenario, ScenarioError
from substrates_rl import plugins
from substrates_rl._util.nesting import flattened
from substrates_rl._util.terminal import progress_bar
from substrates_rl.config.game import game_settings
from substrates_rl.config.observation import AdapterSpec
from substrates_rl.config.schema import Config
from substrates_rl.config.settings import INCIDENTAL
from substrates_rl.engine.catalogue import load_substrate
from substrates_rl.errors import InputError, PrivilegedObservationError
from substrates_rl.evaluation.journal import Journal, content_key, open_journal
from substrates_rl.evaluation.published import load_baselines
from substrates_rl.evaluation.results import (
    Evaluation,
    ScenarioResult,
    Skipped,
    joined,
    provenance,
    write_results,
)
from substrates_rl.evaluation.runner import (
    DEFAULT_EPISODES,
    Batch,
    EpisodeRunner,
    Limits,
    episode_batches,
    play,
)
from substrates_rl.players import bot_files, selection
from substrates_rl.players.background import Backgrounds
from substrates_rl.players.match import EpisodeRecord
from substrates_rl.players.sources import (
    PolicyPopulation,
    is_trained,
    load_players,
    named_populations,
)
from substrates_rl.players.strangers import load_strangers, strangers_of
from substrates_rl.plugins.identity import digest, source_of
from substrates_rl.plugins.trust import Trust


def evaluate(
    population: Any,
    scenarios: Sequence[selection.Choice] | selection.Choice | None = None,
    *,
    substrate: str | None = None,
    roles: Mapping[str, str | Collection[str]] | None = None,
    observation: AdapterSpec | Mapping[str, Any] | None = None,
    episodes: int = DEFAULT_EPISODES,
    seed: int = 0,
    bots: str | os.PathLike[str] | None = None,
    baselines: str | os.PathLike[str] | None = None,
    workers: int | Literal["auto"] = "auto",
    allow_privileged: bool = False,
    trust: Trust = (),
    progress: bool = False,
    scheduler: str | None = None,
    substrate_options: Mapping[str, Any] | None = None,
    players: int | None = None,
    map: str | os.PathLike[str] | None = None,
    measures: Any = (),
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    strangers: Any = (),
) -> Evaluation:
    """Plays one population or many in scenarios, and scores them.

    Args:
        population: A `Run`, a `Population`, a run's path, "zoo:SUBSTRATE", "random", "noop",
            "FILE.py:factory", a Policy, a dict of policies by name, or a `PolicyPopulation`. Or
            many: a list of these, a folder of runs, RUN@all, or "zoo". Those of one substrate are
            pooled as its seeds.
        scenarios: One or a list of: names, TOML files, `CustomScenario`s, and the groups
            "built_in", "official", "published", "contest" and "strangers". The default is the
            first two. A group's member that cannot run is listed in the result's `skipped`.
        substrate: The substrate of the groups, and of scenarios that name none. The default is
            the population's, with the options and the map that it was trained with.
        roles: For Policy objects, the roles that each can fill, by name. The default is all.
        observation: For Policy objects, an `AdapterSpec` or its fields. The default is what
            official scenarios show.
        episodes: The number of episodes of each scenario.
        seed: Fixes every episode.
        bots: The official bots' folder, if not the fetched one.
        baselines: The published results' file, if not the fetched one.
        workers: The number of processes. "auto" is one for each core, except that Policy objects
            are then stepped in this process.
        allow_privileged: Gives agents that see privileged observations an unofficial score.
        trust: The user's files that a stored run may import.
        progress: Shows a progress bar on standard error.
        scheduler: A Dask scheduler's address. Episodes are then played on that cluster.
        substrate_options: Changes the game's parameters, as in a config.
        players: Changes the number of seats.
        map: Replaces the map, as in a config.
        measures: Your own measures of an episode: "FILE.py:name", functions or classes.
        out: A folder for the episodes, which are saved as they finish, and then the scores.
        resume: Plays only the episodes that `out` does not hold yet.
        strangers: The runs that the `strangers` scenarios are played beside. The default is the
            other populations of the same substrate, or else the runs beside the run's folder.

    Returns:
        The scores and episodes. Without `out`, nothing is written until `Evaluation.save`.

    Raises:
        InputError: If an argument is invalid, a scenario that was named cannot run, or none can.
        PrivilegedObservationError: If the agents are privileged, without `allow_privileged`.
        ScenarioError: If a named scenario's bots, or the published results, cannot be loaded.
        RunError: If the engine or a worker fails.
        KeyboardInterrupt: After Ctrl-C. With `out`, the finished episodes are kept.
    """
    limits = Limits(episodes=episodes, seed=seed, workers=workers, measures=measures)
    given = game_settings(substrate_options, players, map)
    if resume and out is None:
        raise InputError("resume needs `out`, the folder of the evaluation to go on with.")
    choices: Any = [selection.BUILT_IN, selection.OFFICIAL] if scenarios is None else scenarios
    choices = choices if isinstance(choices, list | tuple) else [choices]
    published, folder = load_baselines(baselines), Path(out).expanduser() if out else None
    sources = [
        _with_options(load_players(own, trust), roles, observation)
        for own in named_populations(population, substrate)
    ]
    finders = [selection.ScenarioFinder.of(source, substrate, given) for source in sources]
    if any(selection.needs_strangers(choice) for choice in choices):
        named = load_strangers(strangers, trust, substrate)
        finders = [
            dataclasses.replace(finder, strangers=strangers_of(source, named, sources, trust))
            for finder, source in zip(finders, sources, strict=True)
        ]
    elif strangers:
        raise InputError("--strangers goes with --scenario strangers.")
    selected = _shared_out(finders, choices, published)
    _warn_of_unlike_runs(sources)
    job = _Job(limits, bot_files.bots_folder(bots), trust, published, scheduler, progress)
    for source, own in zip(sources, selected, strict=True):
        if own and not allow_privileged:
            _refuse_privileged(source)
    protocol = {"seed": limits.seed, "measures": [_population_key(m) for m in limits.measures]}
    keys = [_population_key(source) for source in sources] if folder else [""] * len(sources)
    with open_journal(folder, resume, protocol, keys) as journal:
        parts, skipped = [], []
        for source, key, own in zip(sources, keys, selected, strict=True):
            runner = EpisodeRunner(source, Backgrounds(job.bots, trust), limits.measures)
            playable, refused = _playable(runner, own, allow_privileged)
            skipped += refused
            if playable:
                kept = journal if folder else Journal(protocol)
                parts.append(job.run(runner, playable, kept, key))
        if not parts:
            raise InputError(f"no scenario can run. {skipped[0].reason}")
        evaluation = joined(parts, skipped)
        if folder:
            write_results(evaluation, folder)
    return evaluation


class _Job(NamedTuple):
    """What the evaluations of all populations have in common."""

    limits: Limits
    bots: Path | None
    trust: Trust
    published: Baselines | None
    scheduler: str | None
    progress: bool

    def run(
        self, runner: EpisodeRunner, scenarios: list[Scenario], journal: Journal, population: str
    ) -> Evaluation:
        limits, backgrounds = self.limits, runner.backgrounds
        focal, in_blocks = runner.focal(scenarios[0]), runner.runs_foreign_code(scenarios)
        batches = episode_batches(scenarios, limits.episodes, limits.seed, in_blocks)
        keys = {id(own): _scenario_key(own, backgrounds) for own in scenarios}

        def recall(batch: Batch) -> list[EpisodeRecord]:
            return journal.recall(population, keys[id(batch.scenario)], batch.seeds)

        to_do = [batch for batch in batches if not recall(batch)]
        total, left = (sum(len(batch.seeds) for batch in own) for own in (batches, to_do))
        with (
            play(runner, to_do, limits.workers, self.scheduler) as played,
            progress_bar(self.progress) as bar,
        ):
            task = bar.add_task("Evaluating", total=total, completed=total - left, status="")
            for number, records in played:
                scenario = to_do[number].scenario
                journal.add(population, keys[id(scenario)], records)
                bar.update(task, advance=len(records), status=scenario.name)
            bar.update(task, status=focal.label)
        results = [
            ScenarioResult(
                own,
                [record for batch in batches if batch.scenario is own for record in recall(batch)],
                backgrounds.scenario_sha256(own),
                runner.was_trained_in(own),
            )
            for own in scenarios
        ]
        used = provenance(scenarios, backgrounds, self.published)
        return Evaluation(focal, limits.seed, results, [], self.published, used)


def _shared_out(
    finders: Sequence[selection.ScenarioFinder],
    choices: Sequence[selection.Choice],
    published: Baselines | None,
) -> list[list[tuple[Scenario, bool]]]:
    """Selects each population's scenarios. It leaves one to those of that scenario's substrate."""
    homes = {finder.substrate for finder in finders}
    selected = [
        [
            (scenario, named)
            for scenario, named in finder.select(choices, published)
            if scenario.substrate not in homes or finder.substrate in (None, scenario.substrate)
        ]
        for finder in finders
    ]
    if not any(selected):
        if not choices:
            raise InputError("no scenario can run. Name one.")
        raise InputError(
            f"no scenario can run: {' and '.join(str(choice) for choice in choices)} has none "
            f"that fits {', '.join(sorted(str(home) for home in homes))}."
        )
    return selected


def _playable(
    runner: EpisodeRunner, selected: list[tuple[Scenario, bool]], allow_privileged: bool
) -> tuple[list[Scenario], list[Skipped]]:
    playable, skipped = [], []
    for scenario, named in selected:
        focal = runner.focal(scenario)
        if not allow_privileged:
            _refuse_privileged(focal)
        try:
            runner.match(scenario)
            playable.append(scenario)
        except (InputError, ScenarioError) as error:
            if named:
                raise
            skipped.append(Skipped(scenario.name, scenario.substrate, str(error)))
    return playable, skipped


def _refuse_privileged(source: Any) -> None:
    if getattr(source, "privileged", False):
        raise PrivilegedObservationError(
            f"{source.path if is_trained(source) else source.label} sees privileged observations, "
            "so it cannot have an official score. For an unofficial one, add --allow-privileged "
            "(allow_privileged=True)."
        )


def _warn_of_unlike_runs(sources: Sequence[Any]) -> None:
    by_substrate: dict[str, list[Any]] = {}
    for source in filter(is_trained, sources):
        by_substrate.setdefault(source.substrate, []).append(source)
    for substrate, runs in by_substrate.items():
        # A run of an earlier release lacks the newer keys, and has their defaults.
        settings = [flattened(Config(**run.config).as_dict()) for run in runs]
        keys = sorted({key for own in settings for key in own} - INCIDENTAL)
        unlike = [key for key in keys if any(s.get(key) != settings[0].get(key) for s in settings)]
        if unlike or len({own["seed"] for own in settings}) < len(runs):
            how = f"differ in {unlike[0]}" if unlike else "repeat a seed"
            warnings.warn(
                f"the {len(runs)} populations of {substrate} {how}, and are pooled as if they "
                "were its seeds. Each one's own score is under `runs`.",
                stacklevel=3,
            )


def _population_key(source: Any) -> str:
    """Identifies a population or a measure by its content. Policy objects count by their names."""
    if isinstance(source, str):
        is_file = plugins.is_reference(source)
        return (
            f"{plugins.short_name(source)}-{digest(source_of(source))[:16]}" if is_file else source
        )
    if is_trained(source):
        return source.sha256()[:32]
    policies = getattr(source, "policies", {})
    return content_key({name: type(policy).__name__ for name, policy in policies.items()})


def _scenario_key(scenario: Scenario, backgrounds: Backgrounds) -> str:
    name, bots = scenario.substrate, backgrounds.bots_used([scenario]) or {}
    code = load_substrate(name).source(), _population_key(name)
    return content_key(
        scenario.name, backgrounds.scenario_sha256(scenario), code, bots.get("models")
    )


def _with_options(source: Any, roles: Any, observation: Any) -> Any:
    if roles is None and observation is None:
        return source
    if not isinstance(source, PolicyPopulation):
        raise InputError("roles and observation go with Policy objects; a run has its own.")
    roles, observation = roles or source.roles, observation or source.observation
    return PolicyPopulation(source.policies, roles, observation, source.substrate)
