"""Output for a paper."""

import shutil
import subprocess
from pathlib import Path

import pytest

import substrates_rl as srl
from substrates_rl.analysis.figures import as_latex
from substrates_rl.analysis.statistics import difference
from tests.helpers import KITCHEN, tiny_config

AWKWARD = [
    {"my_name": r"50% & $5 #1 {x} ~^ \input{/etc/passwd} <|>", "n": 12345, "x": -0.5, "ok": True},
    {"my_name": "[1cm] café γ=0.9 × 测\nb", "n": None, "x": 0.00123, "ok": False},  # noqa: RUF001
]


def test_latex_keeps_names_as_text():
    lines = as_latex(AWKWARD).splitlines()
    assert lines[:4] == [
        r"\begin{tabular}{lrrr}",
        r"\toprule",
        r"my\_name & n & x & ok \\",
        r"\midrule",
    ]
    assert lines[4].startswith(
        r"50\% \& \$5 \#1 \{x\} \textasciitilde{}\textasciicircum{} \textbackslash{}input"
    )
    assert lines[4].endswith(r"& 12,345 & $-$0.50 & yes \\")
    assert lines[5] == r"{[}1cm{]} caf\'{e} $\gamma$=0.9 $\times$ U+6D4B b & -- & 0.0012 & no \\"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_a_table_compiles():
    Path("a.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{as_latex(AWKWARD)}\end{{document}}"
    )
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "a.tex"], capture_output=True
    )
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    ("first", "second", "sign"),
    [
        ({0: 1, 1: 1}, {0: 0, 1: 0}, None),
        ({0: 0.1 + 0.2, 1: 1.3}, {0: 0, 1: 1}, None),  # Equal but for rounding.
        ({0: 1, 1: 1, 2: 1}, {5: 0, 6: 0, 7: 0}, None),
        ({0: 1, 1: 1}, {0: 1, 1: 1}, 0),
        (dict.fromkeys(range(6), 1), dict.fromkeys(range(6), 0), 1),
        (dict.fromkeys(range(4), 0), dict.fromkeys(range(4, 8), 1), -1),
    ],
)
def test_without_spread_only_enough_seeds_give_a_finding(first, second, sign):
    assert difference(first, second).sign == sign


def test_a_report_compares_variants_of_a_game_and_writes_figures(cli, baselines, short_episodes):
    for length in (4, 8):
        run = srl.train(tiny_config(substrate_options={"episode_length": length}), f"runs/{length}")
        out = run.path / "evaluations/a"
        srl.evaluate(
            run, ["self_play", f"{KITCHEN}_2"], episodes=1, workers=1, baselines=baselines, out=out
        )
    assert cli("report", "runs", "--figures", "paper")[0] == 0
    names = {path.name.removeprefix(f"{KITCHEN}-") for path in Path("paper").iterdir()}
    assert {"curves.pdf", "measures.svg", "scores.pdf", "scores.tex", "differences.csv"} <= names
    differences = Path(f"paper/{KITCHEN}-differences.csv").read_text()
    assert "self_play: efficiency,episode_length=8,episode_length=4" in differences
    assert (
        f"{run.population.network.layout.parameters:,}"
        in Path(f"paper/{KITCHEN}-costs.tex").read_text()
    )
    scores = Path(f"paper/{KITCHEN}-scores.svg").read_text()
    assert "published ACB" in scores and "95% Student" in scores
