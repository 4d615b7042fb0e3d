import math

import numpy as np
import pytest
from scipy import stats

from rovebench.scores.seeds import mean_interval, ranks_with_ties


def test_interval_uses_student_t():
    assert mean_interval([1, 2, 3]) == pytest.approx((2, 4.302653 / math.sqrt(3)))
    assert mean_interval([0.1, 0.1, 0.1]).half_width == 0
    assert mean_interval([4.5]) == (4.5, None)


@pytest.mark.parametrize("values", [[], [1, math.nan]])
def test_missing_scores_are_refused(values):
    with pytest.raises(ValueError, match="finite"):
        mean_interval(values)


def test_overlapping_methods_share_a_rank():
    values = {"far": [9, 9.1, 9.2], "close": [1.1, 1.3, 1.5], "best": [1, 1.2, 1.4]}
    assert ranks_with_ties(values, lower_is_better=True) == {"best": 1, "close": 1, "far": 3}
    assert ranks_with_ties(values, lower_is_better=False) == {"far": 1, "close": 2, "best": 2}


@pytest.mark.parametrize(
    ("first", "second", "rank"),
    [
        ([0.1], [0.9], 1),  # one seed each says nothing about the spread
        ([0.1, 0.11, 0.12], [0.9], 2),
        ([0.1, 0.3, 0.5], [0.9], 1),
        ([0.1, 0.1], [0.2, 0.2], 2),
        ([0.1, 0.1], [0.1, 0.1, 0.1], 1),
    ],
)
def test_few_or_equal_seeds(first, second, rank):
    assert ranks_with_ties({"a": first, "b": second}, lower_is_better=True)["b"] == rank


def test_two_methods_part_when_welchs_test_says_so():
    generator = np.random.default_rng(0)
    verdicts = []
    for _ in range(100):
        first, second = generator.normal(0, 1, 3), generator.normal(2.5, 2, 5)
        ranks = ranks_with_ties({"a": first, "b": second}, lower_is_better=True)
        verdicts.append(ranks["a"] != ranks["b"])
        assert verdicts[-1] == (stats.ttest_ind(first, second, equal_var=False).pvalue < 0.05)
    assert 20 < sum(verdicts) < 80
