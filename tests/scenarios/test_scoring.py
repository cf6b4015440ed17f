import collections

import numpy as np
import pytest
from scipy import stats

from scenarios.baselines import Baselines
from scenarios.scoring import Sample, equality, estimate, pooled_estimate
from scenarios.seating import draw_policies
from scenarios.spec import Scenario, built_in_scenarios


@pytest.mark.parametrize(
    ("returns", "expected"),
    [([3, 3, 3], 1), ([4, 0], 0.5), ([4, -7], 0.5), ([1, 3], 0.75), ([5], None), ([0, -1], None)],
)
def test_equality(returns, expected):
    assert equality(returns) == expected


def test_the_interval_is_students_and_skips_undefined_episodes():
    values = [1.0, 4.0, 2.0, 9.0]
    assert estimate([None, *values])[1:] == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval()
    )
    assert estimate([2.0]) == (2, None, None)
    assert estimate([None]) == (None, None, None)


def test_the_interval_of_a_mean_over_scenarios_covers_the_truth_95_times_in_100():
    generator = np.random.default_rng(0)
    draws = ([generator.normal(1, 5, 6), generator.normal(3, 1, 12)] for _ in range(2000))
    found = [pooled_estimate([[Sample({0: returns}) for returns in draw]]) for draw in draws]
    assert np.mean([low < 2 < high for _, low, high in found]) == pytest.approx(0.95, abs=0.015)


def test_the_seven_published_aggregates(baselines):
    published = {
        "exploiter": 0.883,
        "acb": 0.550,
        "vmpo": 0.520,
        "opre": 0.454,
        "acb_prosocial": 0.352,
        "opre_prosocial": 0.283,
        "random": 0.032,
    }
    assert Baselines(baselines).overall_scores() == pytest.approx(published, abs=0.0005)


def test_a_missing_published_run_does_not_lower_the_agent_that_ours_is_compared_with(baselines):
    results, names = Baselines(baselines), ["commons_harvest__open_0", "commons_harvest__open_1"]
    harvest = [
        results.published(name)["vmpo"]["score"] for name in names
    ]  # It has two of three runs.
    other = results.published("coins_0")["vmpo"]["score"]
    found = results.comparable_scores([*names, "coins_0"])["vmpo"]
    assert found == pytest.approx((sum(harvest) / 2 + other) / 2)
    assert min(harvest) > 0.8


def test_scores_are_not_clipped(baselines):
    results = Baselines(baselines)
    assert results.published("clean_up_0")["acb"]["focal_per_capita_return"] == pytest.approx(
        170.66, abs=0.01
    )
    assert results.normalise("clean_up_0", -1) < 0
    assert results.normalise("clean_up_0", 10_000) > 1


def test_seats_draw_by_role_with_replacement_and_meet_the_same_bots_whoever_is_focal():
    scenario = Scenario("s", "x", ("a", "a", "b", "a"), (True, True, True, False), {"a": "XY"})
    draws = [draw_policies(scenario, {"a": "pq", "b": "r"}, seed) for seed in range(800)]
    counts = collections.Counter(map("".join, draws))
    assert set(counts) == {f"{a}{b}r{bot}" for a in "pq" for b in "pq" for bot in "XY"}
    assert min(counts.values()) > 70
    others = [draw_policies(scenario, {"a": "12345", "b": "6"}, seed) for seed in range(800)]
    assert [names[3] for names in others] == [names[3] for names in draws]


def test_the_built_in_scenarios():
    scenarios = built_in_scenarios("x", ("a",) * 8)
    assert [sum(scenario.is_focal) for scenario in scenarios.values()] == [8, 8, 6, 2]
    draws = [set(draw_policies(scenarios["one_policy"], {"a": "pqr"}, seed)) for seed in range(30)]
    assert {len(names) for names in draws} == {1}
    assert set().union(*draws) == set("pqr")
