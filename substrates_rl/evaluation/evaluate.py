"""`evaluate`: plays a population in scenarios, on every core, and scores it."""

import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal

from scenarios.spec import Scenario, ScenarioError
from substrates_rl._util.terminal import progress_bar
from substrates_rl.config.observation import AdapterSpec
from substrates_rl.config.settings import Count, Settings, Whole, Workers, setting
from substrates_rl.engine.catalogue import load_substrate
from substrates_rl.errors import InputError, PrivilegedObservationError
from substrates_rl.evaluation.published import load_baselines
from substrates_rl.evaluation.results import Evaluation, ScenarioResult, Skipped, provenance
from substrates_rl.evaluation.runner import (
    Batch,
    EpisodeRunner,
    Played,
    episode_batches,
    play_here,
    play_on_cluster,
)
from substrates_rl.players import bot_files, selection
from substrates_rl.players.background import Backgrounds
from substrates_rl.players.match import EpisodeRecord
from substrates_rl.players.sources import PolicyPopulation, load_players
from substrates_rl.plugins.trust import Trust
from substrates_rl.runtime.resources import usable_cores

DEFAULT_EPISODES = 20


class _Limits(Settings):
    episodes: Count = setting(DEFAULT_EPISODES, "for each scenario", le=1_000_000)
    seed: Whole = setting(0, "fixes every episode", ge=0)
    workers: Workers = setting("auto", "processes")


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
) -> Evaluation:
    """Plays a population in scenarios, and scores it.

    Args:
        population: A `Run`, a `Population`, a run's path, "random", "noop", "FILE.py:factory", a
            Policy, a dict of policies by name, or a `PolicyPopulation`.
        scenarios: One or a list of: names, TOML files, `CustomScenario`s, and the groups
            "built_in" and "official". The default is both groups. A group's member that cannot
            run is listed in the result's `skipped`.
        substrate: The substrate of the groups, and of scenarios that name none. The default is
            the population's.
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

    Returns:
        The scores and episodes. Nothing is written until `Evaluation.save`.

    Raises:
        InputError: If an argument is invalid, a scenario that was named cannot run, or none can.
        PrivilegedObservationError: If the agents are privileged, without `allow_privileged`.
        ScenarioError: If a named scenario's bots, or the published results, cannot be loaded.
        RunError: If the engine or a worker fails.
    """
    limits = _Limits(episodes=episodes, seed=seed, workers=workers)
    source = _with_options(load_players(population, trust), roles, observation)
    substrate = substrate or getattr(source, "substrate", None)
    substrate = substrate and load_substrate(substrate).name
    if scenarios is None:
        scenarios = [selection.BUILT_IN, selection.OFFICIAL]
    choices: Any = scenarios if isinstance(scenarios, list | tuple) else [scenarios]
    selected = selection.select_scenarios(choices, substrate, selection.trained_roles(source))
    published = load_baselines(baselines)

    runner = EpisodeRunner(source, Backgrounds(bot_files.bots_folder(bots), trust))
    playable, skipped = [], []
    for scenario, named in selected:
        focal = runner.focal(scenario.substrate)
        if focal.privileged and not allow_privileged:
            raise PrivilegedObservationError(
                f"{focal.label} sees privileged observations, so it cannot have an official "
                "score. For an unofficial one, add --allow-privileged (allow_privileged=True)."
            )
        try:
            runner.match(scenario)
            playable.append(scenario)
        except (InputError, ScenarioError) as error:
            if named:
                raise
            skipped.append(Skipped(scenario.name, scenario.substrate, str(error)))
    if not playable:
        raise InputError(f"no scenario can run. {skipped[0].reason if skipped else 'Name one.'}")

    count = limits.workers
    if count == "auto":
        count = 1 if runner.holds_policy_objects(playable) else usable_cores()
    batches = episode_batches(
        playable, limits.episodes, limits.seed, runner.runs_foreign_code(playable)
    )
    with (
        play_on_cluster(runner, batches, scheduler)
        if scheduler
        else play_here(runner, batches, count) as played
    ):
        records = _gather(played, playable, batches, progress)
    focal = runner.focal(playable[0].substrate)
    hashes = map(runner.backgrounds.scenario_sha256, playable)
    results = list(map(ScenarioResult, playable, records, hashes))
    used = provenance(playable, runner.backgrounds, published)
    return Evaluation(focal, limits.seed, results, skipped, published, used)


def _gather(
    played: Played, scenarios: list[Scenario], batches: list[Batch], progress: bool
) -> list[list[EpisodeRecord]]:
    done: dict[int, list[EpisodeRecord]] = {}
    with progress_bar(progress) as bar:
        task = bar.add_task("Evaluating", total=sum(len(b.seeds) for b in batches), status="")
        for number, records in played:
            done[number] = records
            bar.update(task, advance=len(records), status=batches[number].scenario.name)
        bar.update(task, status="")
    return [
        [record for n, batch in enumerate(batches) if batch.scenario is own for record in done[n]]
        for own in scenarios
    ]


def _with_options(source: Any, roles: Any, observation: Any) -> Any:
    if roles is None and observation is None:
        return source
    if not isinstance(source, PolicyPopulation):
        raise InputError("roles and observation go with Policy objects; a run has its own.")
    roles, observation = roles or source.roles, observation or source.observation
    return PolicyPopulation(source.policies, roles, observation, source.substrate)
