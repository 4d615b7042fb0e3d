import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from rovebench.scores.matching import Matcher

KINDS = {
    "unrelated": lambda rng, shape: rng.random(shape),
    "ties": lambda rng, shape: rng.integers(4, size=shape) / 3,
    "near ties": lambda rng, shape: rng.integers(2, size=shape) / 2 + rng.random(shape) * 1e-10,
    "long paths": lambda rng, shape: np.outer(rng.random(shape[0]), rng.random(shape[1])),
    "all alike": lambda rng, shape: np.ones(shape),
}


@pytest.mark.parametrize("kind", KINDS)
def test_totals_are_those_of_scipy(kind):
    rng = np.random.default_rng(0)
    sizes = [0, 1, 2, 3, 7, 8, 9, 63, 64, 65]  # around the powers of two, where a bit is added
    shapes = [(rows, columns) for rows in sizes for columns in sizes for _ in range(2)]
    matrices = [KINDS[kind](rng, shape) for shape in [*shapes, (300, 300)]]
    for scores, matched in zip(matrices, map(Matcher().best, matrices), strict=True):
        expected = scores[linear_sum_assignment(scores, maximize=True)]
        assert len(matched) == len(expected)
        assert sum(matched) == pytest.approx(expected.sum(), abs=1e-12, rel=0)
