import numpy as np
import pytest
from scipy.spatial.distance import pdist

from rovebench.embeddings import Embeddings
from rovebench.protocols import PAPER_2022, STANDARD_1
from rovebench.traits.leaves import leaf_traits

PHOTOS = Embeddings(
    np.array([[9.0, 9], [0, 0], [0, 2], [0, 4], [4, 0]]), ("B z", "A x", "A x", "a_X", "A y")
)


def standard(means):
    labels = tuple(f"s{row:03}" for row in range(len(means)))
    return leaf_traits(Embeddings(means, labels), protocol=STANDARD_1).values


def test_the_paper_takes_plain_species_means():
    matrix = leaf_traits(PHOTOS, protocol=PAPER_2022)
    assert matrix.taxa == ("A x", "A y", "B z")
    assert matrix.values.tolist() == [[0, 2], [4, 0], [9, 9]]


def test_a_genus_is_the_mean_of_its_species_means_not_of_its_photos():
    matrix = leaf_traits(PHOTOS, protocol=PAPER_2022, leaf_of={"A_x": "A", "A_y": "A"})
    assert matrix.taxa == ("A",)
    assert matrix.values.tolist() == [[2, 1]]


@pytest.mark.parametrize("shape", [(10, 3), (10, 128), (10, 700), (140, 100)])
def test_standard_traits_are_principal_axes_that_keep_relative_distances(shape):
    means = np.random.default_rng(0).normal(size=shape)
    traits = standard(means)
    assert traits.shape == (shape[0], 128)
    assert traits.mean(axis=0) == pytest.approx(0, abs=1e-12)
    assert np.mean(traits**2) == pytest.approx(1)
    products = traits.T @ traits
    assert np.allclose(products, np.diag(sorted(products.diagonal(), reverse=True)))
    assert not traits[:, min(shape[0] - 1, shape[1]) :].any()
    assert np.ptp(pdist(traits) / pdist(means)) < 1e-9


def test_axes_past_the_first_128_are_cut():
    means = np.random.default_rng(0).normal(size=(150, 200))
    variances = np.linalg.eigvalsh(np.cov(means.T))[::-1]
    assert np.mean(standard(means) ** 2) == pytest.approx(variances[:128].sum() / variances.sum())


def test_repeating_turning_scaling_or_moving_the_embedding_changes_nothing():
    generator = np.random.default_rng(0)
    means = generator.normal(size=(12, 16))
    turn, _ = np.linalg.qr(generator.normal(size=(16, 16)))
    for changed in (np.tile(means, 40), means @ turn, means * 1e200, means * 1e-200, means + 50):
        assert np.allclose(standard(changed), standard(means), atol=1e-9)


def test_rounding_error_in_collapsed_embeddings_is_not_blown_up():
    labels = tuple("a" * 3 + "b" * 7 + "c" * 10)
    collapsed = Embeddings(np.full((20, 4), 0.1), labels)
    assert not leaf_traits(collapsed, protocol=STANDARD_1).values.any()
