import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rovebench.methods.sampling import BalancedSampler


@given(st.lists(st.integers(1, 9), min_size=2, max_size=12), st.integers(2, 30), st.integers(0, 99))
def test_each_pair_is_two_different_photos_of_one_species(counts, pairs, seed):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.repeat(3 * np.arange(len(counts)), counts))
    batch = BalancedSampler(labels, with_replacement=False).draw(2 * pairs, rng)
    assert len(batch) == 2 * pairs
    for first, second in batch.reshape(-1, 2):
        assert labels[first] == labels[second]
        assert first != second or counts[labels[first] // 3] == 1


def test_species_are_drawn_equally_often_whatever_their_photos():
    labels = np.repeat([0, 1, 2], [2, 20, 200])
    batch = BalancedSampler(labels, with_replacement=False).draw(12_000, np.random.default_rng(0))
    np.testing.assert_allclose(np.bincount(labels[batch]) / len(batch), 1 / 3, atol=0.02)


def test_the_papers_sampler_pairs_a_photo_with_itself_half_the_time_if_there_are_two():
    batch = BalancedSampler([0, 0, 1, 1], with_replacement=True).draw(
        8000, np.random.default_rng(0)
    )
    assert abs(np.mean(batch[::2] == batch[1::2]) - 0.5) < 0.03


@given(st.lists(st.integers(1, 9), min_size=2, max_size=12), st.integers(1, 6), st.integers(0, 99))
def test_a_species_repeats_a_photo_only_once_it_has_no_other(counts, each, seed):
    labels = np.repeat(np.arange(len(counts)), counts)
    sampler = BalancedSampler(labels, with_replacement=False, each=each)
    for run in sampler.draw(4 * each, np.random.default_rng(seed)).reshape(4, each):
        (species,) = set(labels[run])
        assert len(set(run)) == min(each, counts[species])
