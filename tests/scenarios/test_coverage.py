"""How often the intervals of evaluations and reports hold the truth, in simulated studies.

`python -m tests.scenarios.test_coverage` prints the table in docs/results/checks.md.
"""

import itertools

import numpy as np
import pytest

from scenarios.scoring import Sample, interquartile_estimate, pooled_estimate
from substrates_rl.analysis.statistics import band, difference

EPISODES = 20
# The deviations of a seed's skill, of an episode's luck for all seeds, and of its luck for one.
MIXES = [(1, 0, 0.3), (1, 3, 1), (0.1, 3, 0.3), (0.1, 0, 3)]
SHAPES = ("normal", "skewed", "clipped")
FIGURES = ("evaluate", "score", "paired", "unpaired", "training")


def clip(value):
    return min(max(value, -2.0), 0.5)


def studies(figure, shape, seeds, mix, count):
    """Yields whether each study's interval holds the truth."""
    rng, (skill, shared, alone) = np.random.default_rng([seeds, count]), mix
    rescale = clip if shape == "clipped" else float

    def luck(*size):
        return rng.exponential(size=size) - 1 if shape == "skewed" else rng.normal(size=size)

    def true_score(level, cut=0):
        from scipy.special import ndtri

        scores = level + skill * ndtri(np.linspace(0, 1, 4001)[1:-1])
        scores = scores.clip(-2, 0.5) if shape == "clipped" else scores
        return scores[int(cut * 4000) : len(scores) - int(cut * 4000)].mean()

    def returns(level, episodes):
        skills = rng.normal(level, skill, (seeds, 1))
        return skills + shared * episodes + alone * luck(seeds, EPISODES)

    def sample(values, first_seed=0):
        return Sample(dict(enumerate(values.tolist(), first_seed)), rescale)

    truth = true_score(0, seeds // 4 / seeds if figure == "score" else 0)
    truth -= true_score(-1) if figure.endswith("paired") else 0
    for _ in range(count):
        values = returns(0, episodes := luck(EPISODES))
        if figure == "evaluate":
            _, low, high = pooled_estimate([[sample(values)]])
        elif figure == "score":
            _, low, high = interquartile_estimate(sample(values))
        elif figure == "training":  # Each seed has episodes of its own.
            finals = returns(0, luck(seeds, EPISODES)).mean(1)
            low, high = band(np.array(list(map(rescale, finals))))
        else:  # Another variant finds partly the same episodes hard.
            other = returns(-1, 0.6 * episodes + 0.8 * luck(EPISODES))
            first_seed = seeds * (figure == "unpaired")
            low, high = difference(sample(values), sample(other, first_seed)).student
        yield low <= truth <= high


def cases():
    return [case for case in itertools.product(FIGURES, SHAPES) if case != ("training", "clipped")]


@pytest.mark.parametrize(("figure", "shape"), cases())
def test_about_95_in_100_intervals_hold_the_truth(figure, shape):
    held = np.array(
        [[list(studies(figure, shape, n, mix, 40)) for n in (2, 3, 5, 10)] for mix in MIXES]
    )
    assert 0.925 <= held.mean() <= 0.985
    assert min(*held.mean((0, 2)), *held.mean((1, 2))) >= 0.88


if __name__ == "__main__":
    for figure, shape in cases():
        shares = np.array(
            [
                [np.mean(list(studies(figure, shape, seeds, mix, 1000))) for mix in MIXES]
                for seeds in (2, 3, 5, 10)
            ]
        )
        print(figure, shape, *(f"{row.min():.0%} to {row.max():.0%}" for row in shares), sep=" | ")
