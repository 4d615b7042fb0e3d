import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from rovebench.scores.ranking import Spread, ranks
from rovebench_leaderboard.resampling import half_sample
from rovebench_leaderboard.statistics import difference, estimate

STEADY = np.zeros((1, 50))
LUCK = np.random.default_rng(0).normal(0, 0.05, 50)


def of_seeds(values):
    return Spread.of(values, STEADY, deterministic=False)


def of_one_file(mean, luck=LUCK):
    return Spread.of([mean], [mean + luck], deterministic=True)


def test_with_steady_specimens_the_interval_is_students_and_the_difference_welchs():
    first, second = [0.50, 0.53, 0.58], [0.40, 0.47, 0.41, 0.45]
    found = estimate("align", of_seeds(first))
    assert (found.low, found.high) == pytest.approx(
        stats.ttest_1samp(first, 0).confidence_interval()
    )
    gap = difference("align", of_seeds(first), of_seeds(second))
    welch = stats.ttest_ind(first, second, equal_var=False).confidence_interval()
    assert (gap.estimate.low, gap.estimate.high) == pytest.approx(welch)
    assert gap.better == "second"
    assert difference("nmi", of_seeds(first), of_seeds(second)).better == "first"


def test_the_seed_variance_is_that_of_all_possible_resamples_of_the_seeds():
    values = [0.2, 0.3, 0.7, 0.75]
    means = [np.mean(drawn) for drawn in itertools.product(values, repeat=len(values) - 1)]
    assert of_seeds(values).seed_variance == pytest.approx(np.var(means))


@given(st.integers(3, 20))
def test_copies_of_a_seed_have_the_interval_of_that_one_file(copies):
    many = Spread.of([0.5] * copies, [0.5 + LUCK] * copies, deterministic=False)
    assert dict(estimate("align", many)) == pytest.approx(dict(estimate("align", of_one_file(0.5))))


def test_pairing_tells_apart_entries_whose_intervals_overlap():
    best, alike, unlike = of_one_file(0.50), of_one_file(0.52), of_one_file(0.52, LUCK[::-1])
    assert estimate("align", best).high > estimate("align", alike).mean
    assert ranks([best, alike], 1) == [1, 2]
    assert ranks([best, unlike], 1) == [1, 1]


def test_ties_do_not_chain_from_the_best_to_the_worst():
    steps = [of_seeds(mean + np.array([-0.02, 0, 0.02])) for mean in (0.50, 0.53, 0.56, 0.59)]
    assert ranks(steps, 1) == [1, 1, 3, 3]


def test_seeds_that_differ_widely_buy_no_rank_and_join_no_others():
    def steady(mean):
        return of_seeds(mean + np.array([-0.01, 0, 0.01]))

    assert ranks([steady(0.001), of_seeds([0.02, 1.1, 1.2])], 1) == [1, 2]
    assert ranks([of_seeds([0.1, 0.1, 0.7]), *map(steady, (0.4, 0.7, 1.0))], 1) == [3, 1, 2, 3]
    assert ranks([of_seeds([0.1, 0.3, 0.5]), steady(0.4), steady(0.7)], 1) == [1, 1, 3]


@given(st.integers(0, 10**6))
def test_ranks_agree_with_the_comparison_of_each_pair(seed):
    rng = np.random.default_rng(seed)
    costs = [of_one_file(rng.uniform(0.5, 1))]
    for count in rng.integers(3, 6, 8):
        whole = rng.normal(rng.uniform(0.5, 1), rng.choice([0.01, 0.2]), count)
        costs.append(Spread.of(whole, rng.normal(LUCK, 0.03, (count, 50)), deterministic=False))
    doubtful, places = [estimate("align", cost).high >= 1 for cost in costs], ranks(costs, 1)
    holders = []
    for position, new in enumerate(sorted(range(9), key=lambda n: (doubtful[n], costs[n].mean))):
        verdicts = {difference("align", costs[old], costs[new]).better for old in holders}
        if verdicts == {"tied"} and doubtful[holders[0]] == doubtful[new]:
            assert places[new] == places[holders[0]]
            holders.append(new)
        else:
            assert places[new] == position + 1
            holders = [new]


def test_one_seed_of_a_method_that_has_seeds_has_no_interval_and_beats_nothing():
    lone = Spread.of([0.1], [0.1 + LUCK], deterministic=False)
    assert estimate("align", lone).low is None
    assert difference("align", lone, of_one_file(0.9)).better == "tied"


def test_intervals_stay_within_what_a_score_can_be():
    assert estimate("nmi", of_one_file(0.99)).high == 1
    assert estimate("relative_align", of_one_file(0.99)).high > 1
    assert estimate("relative_align", of_one_file(0.01)).low == 0


@pytest.mark.parametrize(("seed_sd", "specimen_sd"), [(1, 0.5), (0.1, 5), (1, 7), (0, 1)])
def test_equal_methods_are_told_apart_about_once_in_twenty(seed_sd, specimen_sd):
    """The score is a mean over 48 photos, each of which suits one method more than the other."""
    rng = np.random.default_rng(1)
    halves = np.array([half_sample(np.repeat(range(8), 6).tolist(), n) for n in range(50)])

    def method():
        photos = 100 + rng.normal(0, seed_sd, (3, 1)) + rng.normal(0, specimen_sd, 48)
        return Spread.of(photos.mean(axis=1), photos[:, halves].mean(axis=2), deterministic=False)

    wrong = np.mean([difference("align", method(), method()).better != "tied" for _ in range(1500)])
    assert 0.025 < wrong < 0.075


@pytest.mark.parametrize("count", [2, 3, 4, 5, 9])
def test_a_half_samples_mean_varies_as_the_whole_does_between_collections(count):
    values = np.random.default_rng(count).normal(size=count)
    means = [values[half_sample(["a"] * count, number)].mean() for number in range(4000)]
    assert np.var(means) == pytest.approx(values.var(ddof=1) / count, rel=0.08)


@given(st.lists(st.sampled_from("abcd"), min_size=1), st.integers(0, 1000))
def test_a_resample_has_every_species_and_no_photo_twice(species, number):
    rows = half_sample(species, number).tolist()
    assert len(set(rows)) == len(rows)
    kept = Counter(species[row] for row in rows)
    for name, count in Counter(species).items():
        assert kept[name] in (max(count // 2, 1), (count + 1) // 2)


def test_the_resamples_that_stored_entries_are_paired_on_never_change():
    assert half_sample(list("aaaabbbbbccc"), 7).tolist() == [1, 3, 5, 7, 9]
