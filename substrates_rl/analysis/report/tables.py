"""A report's figures as rows, which the page and the CSV files share."""

import io
import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow.csv

from scenarios.scoring import interquartile_estimate
from substrates_rl._util.text_files import as_cell
from substrates_rl.analysis import statistics
from substrates_rl.analysis.report.measures import Measure
from substrates_rl.analysis.report.variants import Variant
from substrates_rl.runs.provenance import Provenance

Row = dict[str, Any]
_CURVE_COLUMNS = {"agent_steps": int, "seconds": float, "episodes": int, "per_capita_return": float}
_MOST_FOR_ALL_PAIRS = 5


def score_rows(measures: Mapping[str, Measure]) -> list[Row]:
    rows = []
    for name, measure in measures.items():
        for label, sample in measure.by_variant.items():
            figures = interquartile_estimate(sample)
            iqm, low, high = (x and min(max(x, 0), 1) if measure.is_clipped else x for x in figures)
            row = {"measure": name, "variant": label, "iqm": iqm, "low": low, "high": high}
            rows.append({**row, "seeds": sample.scores()})
    return rows


def difference_rows(measures: Mapping[str, Measure]) -> list[Row]:
    """Compares all pairs of variants, or with more than five, each against the first."""
    rows = []
    for name, (by_variant, *_) in measures.items():
        pairs = list(itertools.combinations(by_variant, 2))
        if len(by_variant) > _MOST_FOR_ALL_PAIRS:
            pairs = pairs[: len(by_variant) - 1]
        for against, label in pairs:
            found = statistics.difference(by_variant[label], by_variant[against])
            low, high = found.student or (None, None)
            has_seeds = all(len(by_variant[side].by_run) > 1 for side in (label, against))
            lacking = "episodes" if has_seeds and not found.student else "seeds"
            verdicts = {None: f"too few {lacking} to tell", 0: "no detectable difference"}
            rows.append(
                {
                    "measure": name,
                    "variant": label,
                    "against": against,
                    "difference": found.mean,
                    "student_low": low,
                    "student_high": high,
                    "verdict": {**verdicts, 1: "higher", -1: "lower"}[found.sign],
                    "seeds": found.paired,
                }
            )
    return rows


def run_rows(variants: list[Variant]) -> list[Row]:
    return [
        {
            "variant": variant.label,
            "seed": run.config.seed,
            "privileged": variant.privileged,
            "finished": run.finished,
            "agent_steps": run.agent_steps,
            "seconds": float(run.metrics["seconds"][-1]),
            "final_return": run.final(),
            "parameters": variant.runs[0].parameters,
            "steps_per_second": run.speed,
            "peak_megabytes": float(run.metrics["memory_bytes"].max()) / 1e6,
            "workers": run.config.workers,
            "folder": str(run.path),
            **_provenance_cells(run.provenance),
        }
        for variant in variants
        for run in variant.runs
    ]


def provenance_rows(variants: list[Variant]) -> list[Row]:
    return [{"variant": v.label, **_provenance_cells(v.provenance)} for v in variants]


def partner_rows(variants: list[Variant]) -> list[Row]:
    return [
        {"variant": variant.label, "seed": run.config.seed, "partner": name, "return": value}
        for variant in variants
        for run in variant.runs
        for name, value in sorted(run.final_partner_returns().items(), key=lambda item: item[1])
    ]


def cost_rows(runs: list[Row]) -> list[Row]:
    rows = []
    for label, group in itertools.groupby(runs, key=lambda row: row["variant"]):
        seed_rows = list(group)
        speeds = {row["seed"]: row["steps_per_second"] for row in seed_rows}
        rows.append(
            {
                "variant": label,
                "parameters": seed_rows[0]["parameters"],
                "steps_per_second": float(np.median(list(speeds.values()))),
                "peak_megabytes": max(row["peak_megabytes"] for row in seed_rows),
                "workers": ", ".join(sorted({str(row["workers"]) for row in seed_rows})),
                "seeds": speeds,
            }
        )
    return rows


def curves_csv(by_substrate: Mapping[str, list[Variant]]) -> bytes:
    """Has a row for each update in which episodes ended. Python's csv is too slow for so many."""
    contents = io.BytesIO()
    for substrate, variants in by_substrate.items():
        for variant, run in ((v, run) for v in variants for run in v.runs):
            table = run.metrics.with_episodes()
            fixed = {"substrate": substrate, "variant": variant.label, "seed": run.config.seed}
            columns = {name: pyarrow.repeat(as_cell(x), len(table)) for name, x in fixed.items()}
            columns |= {name: table[name].astype(kind) for name, kind in _CURVE_COLUMNS.items()}
            options = pyarrow.csv.WriteOptions(include_header=not contents.tell())
            pyarrow.csv.write_csv(pyarrow.table(columns), contents, options)
    return contents.getvalue()


def _provenance_cells(provenance: Provenance) -> Row:
    return {
        "aids": "; ".join(provenance.aids()),
        "origin": "; ".join(provenance.origin),
        "inherited_steps": provenance.inherited_steps,
    }
