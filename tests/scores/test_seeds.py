import math

import numpy as np
import pytest
from scipy import stats

from rovebench.scores.ranking import Spread, differ, half_width, ranks
from rovebench.scores.seeds import mean_interval


def seeded(values):
    return Spread.of(values, deterministic=False)


def frozen(value):
    return Spread.of([value], deterministic=True)


def test_interval_uses_student_t():
    assert mean_interval([1, 2, 3]) == pytest.approx((2, 4.302653 / math.sqrt(3)))
    assert mean_interval([0.1, 0.1, 0.1]).half_width == 0
    assert mean_interval([4.5]) == (4.5, None)


@pytest.mark.parametrize("values", [[], [1, math.nan]])
def test_missing_scores_are_refused(values):
    with pytest.raises(ValueError, match="finite"):
        mean_interval(values)


def test_overlapping_methods_share_a_rank():
    far, close, best = seeded([9, 9.1, 9.2]), seeded([1.1, 1.3, 1.5]), seeded([1, 1.2, 1.4])
    assert ranks([far, close, best], math.inf) == [3, 1, 1]


@pytest.mark.parametrize(
    ("first", "second", "rank"),
    [
        (frozen(0.1), frozen(0.2), 2),
        (frozen(0.1), frozen(0.1), 1),
        (seeded([0.1, 0.1]), seeded([0.2, 0.2]), 2),
        (seeded([0.1, 0.1]), seeded([0.1, 0.1, 0.1]), 1),
    ],
)
def test_scores_that_no_seed_changes(first, second, rank):
    assert ranks([first, second], math.inf)[1] == rank


def test_one_seed_of_a_method_that_has_seeds_is_not_tested():
    lone, other = seeded([0.9]), seeded([0.1, 0.11, 0.12])
    assert (lone.testable, half_width(lone, other), differ(other, lone)) == (False, None, False)


def test_a_deterministic_method_is_compared_by_a_one_sample_test():
    verdicts = []
    for values in np.random.default_rng(0).normal(2, 1, (100, 3)):
        verdicts.append(len(set(ranks([frozen(0), seeded(values)], math.inf))) == 2)
        assert verdicts[-1] == (stats.ttest_1samp(values, 0).pvalue < 0.05)
    assert 20 < sum(verdicts) < 80


def test_two_methods_part_when_welchs_test_says_so():
    generator = np.random.default_rng(0)
    verdicts = []
    for _ in range(100):
        first, second = generator.normal(0, 1, 3), generator.normal(2.5, 2, 5)
        verdicts.append(len(set(ranks([seeded(first), seeded(second)], math.inf))) == 2)
        assert verdicts[-1] == (stats.ttest_ind(first, second, equal_var=False).pvalue < 0.05)
    assert 20 < sum(verdicts) < 80
