import math

import numpy as np
import pytest
from scipy import stats

from rovebench.scores.paired import Paired, Scores, holm, least_visible
from tests.scores.equal_methods import drawn, fitted, study_of


def folds(*datasets, **kind):
    cells = {
        (name, fold): np.atleast_1d(seeds).tolist()
        for name, values in zip("abc", datasets, strict=False)
        for fold, seeds in enumerate(values)
        if seeds is not None
    }
    return Scores(cells, **kind)


def frozen(*datasets):
    return folds(*datasets, deterministic=True, trained=False)


def test_untrained_methods_on_one_dataset_get_the_paired_t_test():
    first, second = [0.5, 0.62, 0.71], [0.56, 0.66, 0.8]
    found = Paired({"x": frozen(first), "y": frozen(second)}, {"a": 3}).difference("x", "y")
    expected = stats.ttest_rel(first, second)
    assert found.p_value == pytest.approx(expected.pvalue)
    assert (found.low, found.high) == pytest.approx(tuple(expected.confidence_interval()))


def test_training_widens_the_interval_as_nadeau_and_bengio_say():
    study = Paired({"x": folds([1, 2, 3]), "y": frozen([0, 0, 0])}, {"a": 3})
    assert study.difference("x", "y").high == pytest.approx(2 + 4.302653 * math.sqrt(1 / 3 + 1 / 2))


def test_datasets_count_equally_and_seeds_are_averaged_in_their_fold():
    methods = {"x": folds([[0, 0, 3], 3], [4, 6, 8]), "y": frozen([0, 0], [0, 0, 0])}
    study = Paired(methods, {"a": 2, "b": 3})
    found = study.difference("x", "y")
    assert (study.mean("x", "a"), study.mean("x"), found.difference) == (2, 4, 4)
    of_a, of_b = 2 * (1 / 2 + 1), 4 * (1 / 3 + 1 / 2)
    assert found.standard_error == pytest.approx(math.sqrt(of_a + of_b) / 2)
    assert found.freedom == pytest.approx((of_a + of_b) / of_a)


def test_holm_by_hand():
    assert holm([0.01, 0.04, 0.03, 0.005, 0.6]) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.6])


def test_missing_cells_leave_no_mean_or_rank_and_a_comparison_that_names_its_cells():
    methods = {
        "whole": frozen([0, 0, 0], [0, 0, 0]),
        "part": folds([1, 2, None], [None, 9, None]),
        "lone": folds([1, None, None]),
        "none": folds(),
    }
    study = Paired(methods, {"a": 3, "b": 3})
    part, lone, none = study.versus("whole").values()
    assert (study.mean("part"), study.ranks(methods)) == (None, {"whole": 1})
    assert (part.difference, part.cells) == (1.5, (("a", 0), ("a", 1)))
    assert part.p_value == study.difference("part", "whole").p_value  # the only one tested
    assert (lone.difference, lone.p_value, none.difference, none.low) == (1, None, None, None)


def test_one_split_has_only_seeds_as_evidence():
    seeds = [0.5, 0.52, 0.57]
    methods = {"x": folds([seeds]), "once": folds([0.1]), "y": frozen([0.7]), "z": frozen([0.9])}
    study = Paired(methods, {"a": 1})
    found = study.versus("y")
    assert study.evidence == "seeds"
    assert found["x"].p_value == pytest.approx(stats.ttest_1samp(seeds, 0.7).pvalue)
    assert (found["once"].p_value, found["z"].p_value) == (None, None)
    assert study.ranks(methods) == {"x": 1, "y": 2}
    assert study.ranks(["y", "z"]) == {}


def test_ranks_have_ties_and_a_direction():
    scores = drawn(np.random.default_rng(0), 3, [0.001] * 3) + np.array([0.2, 0, 0])[:, None, None]
    assert study_of(scores).ranks("012") == {"1": 1, "2": 1, "0": 3}
    assert study_of(scores).ranks("012", lower_is_better=False) == {"0": 1, "1": 2, "2": 2}
    assert study_of(scores[[0, 0]]).difference("0", "1").p_value == 1


def test_scores_that_are_not_finite_are_refused():
    with pytest.raises(ValueError, match="finite"):
        Paired({"x": folds([math.nan])}, {"a": 1})


def told_apart(studies):
    return np.mean([any(d.significant for d in study.versus("0").values()) for study in studies])


@pytest.mark.parametrize(("trained", "correlation"), [(False, 0), (True, 1 / 3)])
def test_equal_methods_are_seldom_told_apart_though_one_dataset_is_noisier(trained, correlation):
    rng = np.random.default_rng(0)
    scores = (drawn(rng, 2, [0.05, 0.03, 0.015], correlation=correlation) for _ in range(1000))
    assert 0.01 < told_apart(study_of(each, trained=trained) for each in scores) <= 0.05


def test_learners_that_share_training_folds_need_the_correction():
    rng = np.random.default_rng(0)
    scores = [fitted(rng, 2, species=[60], signal=0.1) for _ in range(1000)]
    assert told_apart(study_of(each) for each in scores) <= 0.05
    assert told_apart(study_of(each, trained=False) for each in scores) > 0.06


def test_the_least_visible_difference_is_seen_four_times_in_five():
    rng = np.random.default_rng(0)
    scores = [drawn(rng, 3, [0.02], folds=10) for _ in range(300)]
    least = np.mean(
        [least_visible(study_of(s, trained=False).versus("0").values()) for s in scores]
    )
    shifted = (study_of(s + np.array([0, least, 0])[:, None, None], trained=False) for s in scores)
    assert np.mean([study.versus("0")["1"].significant for study in shifted]) == pytest.approx(
        0.8, abs=0.07
    )
