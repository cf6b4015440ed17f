"""`evaluate`: plays a population in scenarios, on every core, and scores it."""

import contextlib
import dataclasses
import json
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from scenarios.baselines import Baselines
from scenarios.spec import Scenario, ScenarioError
from substrates_rl._util.wording import counted
from substrates_rl.config.game import game_settings
from substrates_rl.config.observation import AdapterSpec
from substrates_rl.errors import InputError, PrivilegedObservationError
from substrates_rl.evaluation.journal import Journal, open_journal
from substrates_rl.evaluation.published import load_baselines
from substrates_rl.evaluation.results import (
    OUTPUTS,
    SCORES_FILE,
    Entry,
    Evaluation,
    Skipped,
    what_was_used,
    write_results,
)
from substrates_rl.evaluation.runner import (
    DEFAULT_EPISODES,
    EpisodeRunner,
    Limits,
    code_key,
    episode_batches,
    play_missing,
)
from substrates_rl.evaluation.scores import ScenarioResult
from substrates_rl.evaluation.variants import numbered, variant_names
from substrates_rl.players import bot_files, selection
from substrates_rl.players.background import Backgrounds
from substrates_rl.players.foreign import PolicyPopulation
from substrates_rl.players.match import EpisodeRecord
from substrates_rl.players.populations import (
    LoadedPopulation,
    Populations,
    is_trained,
    load_populations,
)
from substrates_rl.players.strangers import STRANGERS_SCENARIOS, load_strangers, strangers_of
from substrates_rl.plugins.trust import Trust

Selected = list[tuple[Scenario, bool]]  # Each with whether the user named it.


def evaluate(
    population: Populations,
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
    strangers: Populations = (),
) -> Evaluation:
    """Plays one population or many in scenarios, and scores them.

    Args:
        population: A `Run`, a `Population`, a run's path, "zoo:SUBSTRATE", "random", "noop",
            "FILE.py:factory", a Policy, a dict of policies by name, or a `PolicyPopulation`. Or
            many: a list of these, a folder of runs, RUN@all, or "zoo". Runs that differ only
            in their seeds are pooled, as one variant.
        scenarios: One or a list of: names, TOML files, `CustomScenario`s, and the groups
            "built_in", "official", "published", "contest" and "strangers". The default is the
            first two. A group's member that cannot run is listed in the result's `skipped`.
        substrate: The substrate of the groups, and of scenarios that name none. The default is
            the population's, with the options and the map that it was trained with.
        roles: For Policy objects, the roles that each can fill, by name. The default is all,
            or a trained agent's own.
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
    choices: Any = [selection.BUILT_IN, selection.OFFICIAL] if scenarios is None else scenarios
    choices = choices if isinstance(choices, list | tuple) else [choices]
    published, folder = load_baselines(baselines), Path(out).expanduser() if out else None
    sources = [
        _with_options(source, roles, observation)
        for source in load_populations(population, trust, substrate)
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
    chosen = [(source, found) for source, found in zip(sources, selected, strict=True) if found]
    for source, _ in chosen:
        if is_trained(source) and source.privileged and not allow_privileged:
            raise _privileged_error(str(source.path))
    bots_folder = bot_files.bots_folder(bots)
    runners = [
        EpisodeRunner(x, Backgrounds(bots_folder, trust), limits.measures) for x, _ in chosen
    ]
    measured = [code_key(measure) for measure in limits.measures]
    protocol = {"command": "evaluate", "seed": limits.seed, "measures": measured}
    keys, earlier_keys = _population_keys(runners, chosen) if folder else (set(), {})
    with open_journal(folder, resume, protocol, keys, OUTPUTS, earlier_keys) as journal:
        wanted = [scenario for _, found in chosen for scenario, _ in found]
        _refuse_loss(folder, ((x.substrate, x.name, None) for x in wanted), limits.episodes)
        played, entries, skipped = [], [], []
        for source, found in chosen:
            with contextlib.closing(runners.pop(0)) as runner:  # Its bots are dropped with it.
                playable, refused = _playable(runner, found, allow_privileged)
                skipped += refused
                if playable:
                    stored = journal if folder else None
                    entries.append(_play(runner, playable, limits, stored, scheduler, progress))
                    played.append(source)
        if not entries:
            raise InputError(f"no scenario can run. {skipped[0].reason}")
        evaluation = Evaluation(_named(entries, played), limits.seed, skipped, published)
        if folder:
            rows = ((x["substrate"], x["name"], x["sha256"]) for x in evaluation.scenarios)
            _refuse_loss(folder, rows, limits.episodes)
            write_results(evaluation, folder)
    return evaluation


def _play(
    runner: EpisodeRunner,
    scenarios: list[Scenario],
    limits: Limits,
    journal: Journal | None,
    scheduler: str | None,
    progress: bool,
) -> Entry:
    focal, backgrounds = runner.focal(scenarios[0]), runner.backgrounds
    hashes = [backgrounds.scenario_sha256(scenario) for scenario in scenarios]
    keys = {
        id(x): ("", str(id(x)))
        if journal is None
        else (runner.population_key(x), runner.scenario_key(x))
        for x in scenarios
    }
    in_blocks = runner.runs_foreign_code(scenarios)
    batches = episode_batches(scenarios, limits.episodes, limits.seed, in_blocks)
    records = play_missing(
        runner,
        [(keys[id(batch.scenario)], batch) for batch in batches],
        Journal() if journal is None else journal,
        limits.workers,
        scheduler,
        "Evaluating" if progress else None,
    )
    by_scenario: dict[int, list[EpisodeRecord]] = {key: [] for key in keys}
    for batch, episodes in zip(batches, records, strict=True):
        by_scenario[id(batch.scenario)] += episodes
    results = [
        ScenarioResult(scenario, by_scenario[id(scenario)], sha256, runner.was_trained_in(scenario))
        for scenario, sha256 in zip(scenarios, hashes, strict=True)
    ]
    return Entry.of(focal, results, what_was_used(scenarios, backgrounds))


def _named(entries: Sequence[Entry], sources: Sequence[LoadedPopulation]) -> list[Entry]:
    labels = numbered([entry.header["population"] for entry in entries])
    played = [{result.scenario.substrate for result in entry.results} for entry in entries]
    return [
        entry._replace(header=entry.header | {"population": label}, variant=variant)
        for entry, label, variant in zip(
            entries, labels, variant_names(sources, labels, played), strict=True
        )
    ]


def _population_keys(
    runners: Sequence[EpisodeRunner], chosen: Sequence[tuple[LoadedPopulation, Selected]]
) -> tuple[set[str], dict[str, str]]:
    """Also maps the keys of release 0.2.0, which identified only runs and built-in policies."""
    keys, earlier = set(), {}
    for runner, (source, scenarios) in zip(runners, chosen, strict=True):
        for scenario, _ in scenarios:
            with contextlib.suppress(InputError):  # It is reported when the scenario is matched.
                keys.add(key := runner.population_key(scenario))
                if is_trained(source) or isinstance(source, str):
                    earlier[source.sha256()[:32] if is_trained(source) else source] = key
                    break  # Its key is the same in every game.
    return keys, earlier


def _refuse_loss(
    folder: Path | None, scenarios: Iterable[tuple[str, str, str | None]], episodes: int
) -> None:
    """Raises if a finished result has more than these (substrate, name, sha256 if known)."""
    if not (folder and (folder / SCORES_FILE).exists()):
        return
    wanted = set(scenarios)
    for row in json.loads((folder / SCORES_FILE).read_bytes())["scenarios"]:
        hashes = {x for *name, x in wanted if name == [row["substrate"], row["name"]]}
        is_kept = hashes & {None, row["sha256"]} or (hashes and row["name"] in STRANGERS_SCENARIOS)
        if not is_kept or row["episodes"] > episodes:
            raise InputError(
                f"cannot resume: {folder} has a finished result with "
                f"{counted(row['episodes'], 'episode')} of {row['name']}, which this would drop or "
                "replace. Ask for at least as much of the same, or choose another --out."
            )


def _shared_out(
    finders: Sequence[selection.ScenarioFinder],
    choices: Sequence[selection.Choice],
    published: Baselines | None,
) -> list[Selected]:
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
    runner: EpisodeRunner, selected: Selected, allow_privileged: bool
) -> tuple[list[Scenario], list[Skipped]]:
    playable, skipped = [], []
    for scenario, named in selected:
        try:
            if (focal := runner.focal(scenario)).privileged and not allow_privileged:
                raise _privileged_error(focal.label)
            runner.check(scenario)
            playable.append(scenario)
        except (InputError, ScenarioError) as error:
            if named or isinstance(error, PrivilegedObservationError):
                raise
            skipped.append(Skipped(scenario.name, scenario.substrate, str(error)))
    return playable, skipped


def _privileged_error(label: str) -> PrivilegedObservationError:
    return PrivilegedObservationError(
        f"{label} sees privileged observations, so it cannot have an official score. For an "
        "unofficial one, add --allow-privileged (allow_privileged=True)."
    )


def _with_options(
    source: LoadedPopulation,
    roles: Mapping[str, str | Collection[str]] | None,
    observation: AdapterSpec | Mapping[str, Any] | None,
) -> LoadedPopulation:
    if roles is None and observation is None:
        return source
    if not isinstance(source, PolicyPopulation):
        raise InputError("roles and observation go with Policy objects; a run has its own.")
    roles, observation = roles or source.roles, observation or source.observation
    return dataclasses.replace(source, roles=roles, observation=observation)
