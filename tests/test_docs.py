"""Runs every page's commands and snippets, in order, with small rollouts, sweeps and episodes."""

import dataclasses
import inspect
import re
import shlex
import shutil
import signal
import tomllib
import types
from pathlib import Path

import pytest

import substrates_rl as srl
from substrates_rl.cli.main import _COMMANDS
from substrates_rl.evaluation.runner import Limits
from substrates_rl.planning import resolve
from substrates_rl.sweeps import executors, trial
from tests.helpers import EXAMPLES, REPOSITORY, tiny_config
from tools import config_page

PAGES = sorted([*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/**/*.md")])
# These install, download, need a cluster or a person, or read the results of hours of training.
NOT_RUN = re.compile(
    r"^(make|pip|\.|dask|sbatch|tensorboard) | fetch | play |--scheduler|runs/ablation"
)


def blocks(page):
    return re.findall(r"^```(sh|python|toml)\n(.*?)^```", page.read_text(), re.S | re.M)


@pytest.fixture
def in_miniature(monkeypatch, short_episodes):
    """All in this process, with at most five updates and three scenarios, and no plot rendered."""
    canonical, dimensions_of = resolve.canonical, resolve.dimensions_of

    def small(config, *more):
        changes = {"rollout": {"envs": 1, "steps": 8}, "workers": 1}
        if config.uses_ppo:
            changes["ppo"] = config.ppo.replace(sequence_length=4, minibatches=2)
        else:
            changes["replay"] = config.replay.replace(learn_every=8, capacity=5000)
        return canonical(config.replace(seconds=config.seconds and 0.1, **changes), *more)

    def few_updates(config, *more):
        steps = max(200_000, (config.steps or 0) // 5)
        return dataclasses.replace(dimensions_of(config, *more), steps_per_update=steps)

    def run_here(assignments, home, running):
        for assignment in assignments:
            trial.work(assignment, home / assignment.trial.name, 1)
            yield assignment, None

    monkeypatch.setattr(resolve, "canonical", small)
    monkeypatch.setattr(resolve, "dimensions_of", few_updates)
    monkeypatch.setattr(executors, "run_here", run_here)
    monkeypatch.setattr(trial, "os", types.SimpleNamespace(dup2=lambda *files: None))
    monkeypatch.setattr("substrates_rl.audits.audit.melting_pot_names", lambda: ["coins"])
    monkeypatch.setattr("substrates_rl.evaluation.runner.usable_cores", lambda: 1)
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *args, **options: None)
    evaluation = inspect.getmodule(srl.evaluate)
    batches = evaluation.episode_batches
    monkeypatch.setattr(evaluation, "episode_batches", lambda s, n, *more: batches(s, 1, *more))
    shared_out = evaluation._shared_out
    monkeypatch.setattr(
        evaluation,
        "_shared_out",
        lambda *args: [share[:1] + share[1:][-2:] for share in shared_out(*args)],
    )
    for command in (srl.crossplay, srl.schelling):
        monkeypatch.setattr(
            inspect.getmodule(command), "Limits", lambda **given: Limits(**given | {"episodes": 1})
        )
    handler = signal.getsignal(signal.SIGTERM)
    yield
    signal.signal(signal.SIGTERM, handler)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p)], ids=lambda page: page.name)
def test_a_pages_commands_and_snippets_run(page, cli, in_miniature, request, monkeypatch):
    for sweep in shutil.copytree(EXAMPLES, Path("examples")).glob("*.toml"):
        sweep.write_text(re.sub(r"(?m)^seed = \[(\d+),.*\]", r"seed = [\1]", sweep.read_text()))
    code = "".join(text for _, text in blocks(page))
    if re.search(r"(clean_up|harvest__open)_\d|clean_up__", code):
        monkeypatch.setenv("SUBSTRATES_RL_BOTS", str(request.getfixturevalue("bots")))
    if "runs/x" in code and "--out runs/x" not in code.replace("--resume --out", ""):
        srl.train(tiny_config("clean_up", network={"sharing": "all"}), "runs/x")
    names = {}
    for language, text in blocks(page):
        if language == "python":
            exec(compile(text, page.name, "exec"), names)
        elif language == "toml":
            tomllib.loads(text)
            Path(re.match(r"# (\S+\.toml)", text)[1]).write_text(text)
        for line in text.splitlines() if language == "sh" else ():
            if (words := shlex.split(line, comments=True)) and not NOT_RUN.search(line):
                assert words[0] == "substrates-rl", line
                status, _, error = cli(*words[1:])
                assert status == 0, f"{line}\n{error}"


def test_links_lead_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else []
            slugs = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
            assert not anchor or anchor in slugs, f"{page.name}: {path}#{anchor}"


def test_the_manual_names_every_metric_command_and_promised_name(arena_run):
    reference = REPOSITORY / "docs" / "reference"
    api, formats = ((reference / name).read_text() for name in ("api.md", "formats.md"))
    assert [key for key in arena_run.metrics[0] if f"`{key}`" not in formats] == []
    assert [name for name in [*srl.__all__, *_COMMANDS] if not re.search(f"`{name}\\b", api)] == []


def test_the_index_and_the_readme_lead_to_every_page():
    for index in (REPOSITORY / "README.md", REPOSITORY / "docs" / "README.md"):
        links = re.findall(r"\]\(([^)#]+\.md)", index.read_text())
        linked = {(index.parent / link).resolve() for link in links}
        assert [page for page in REPOSITORY.glob("docs/*/*.md") if page not in linked] == []


def test_the_config_reference_is_made_from_the_schema():
    text = config_page.PAGE.read_text("utf-8")
    assert text == config_page.page(), "Run `python -m tools.config_page`."
    keys = set(srl.Config.key_paths()) - set(srl.Config.tables())
    assert [key for key in keys if f"| `{key}` |" not in text] == []
