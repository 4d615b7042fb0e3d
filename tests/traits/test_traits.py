import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist

from rovebench import STANDARD_1, Embeddings
from rovebench.traits.leaves import leaf_traits
from rovebench.traits.species import species_traits
from rovebench.traits.whitening import whitening


def labels(species, photos):
    return tuple(f"G{number} sp" for number in range(species) for _ in range(photos))


def shares(distances):
    return distances / distances.sum()


@given(st.integers(3, 8), st.integers(2, 6), st.integers(2, 80), st.integers(0, 999))
def test_distances_are_mahalanobis_under_the_shrunk_covariance(species, photos, width, seed):
    rng = np.random.default_rng(seed)
    vectors = rng.normal(size=(species, photos, width)) / np.arange(1, width + 1)
    means, freedom = vectors.mean(axis=1), species * (photos - 1)
    within = np.mean([np.cov(rows.T) for rows in vectors], axis=0)
    squares, total = np.trace(within @ within), np.trace(within)
    share = min(1, (squares + total**2) / ((freedom + 1) * (squares - total**2 / width)))
    shrunk = (1 - share) * within + share * total / width * np.eye(width)
    traits = species_traits(Embeddings(vectors.reshape(-1, width), labels(species, photos)))
    expected = pdist(means, "mahalanobis", VI=np.linalg.inv(shrunk))
    np.testing.assert_allclose(shares(pdist(traits.values)), shares(expected), rtol=1e-6)
    # The map holds for new photos too, outside the span of those that it was fitted to.
    fitted = whitening(vectors.reshape(-1, width), np.arange(species).repeat(photos))
    new = rng.normal(size=(4, width))
    expected = pdist(new, "mahalanobis", VI=np.linalg.inv(shrunk))
    np.testing.assert_allclose(pdist((new - fitted.centre) @ fitted.matrix), expected, rtol=1e-6)
    np.testing.assert_allclose(fitted.centre, means.mean(axis=0))


def test_lighting_that_varies_within_species_does_not_decide_who_is_nearest():
    rng = np.random.default_rng(0)
    shape = np.repeat([0, 0.1, 1, 1.1], 30) + rng.normal(0, 0.02, 120)
    light = np.repeat([0, 3, 0, 3], 30) + rng.normal(0, 5, 120)
    embeddings = Embeddings(np.column_stack([shape, light]), labels(4, 30))

    def nearest_to_first(traits):
        return traits.taxa[1 + pdist(traits.values)[:3].argmin()]

    assert nearest_to_first(leaf_traits(embeddings, protocol=STANDARD_1)) == "G2 sp"
    assert nearest_to_first(species_traits(embeddings)) == "G1 sp"


@pytest.mark.parametrize("spreads", [np.ones(300), 12 / np.arange(1, 301) ** 0.7])
def test_species_with_one_photo_lie_no_further_out_than_the_others(spreads):
    rng, photos = np.random.default_rng(0), np.tile([1, 8], 20)
    names = tuple(np.repeat([f"G{number:02} sp" for number in range(40)], photos).tolist())

    def collection():
        vectors = rng.normal(size=(40, 300)).repeat(photos, axis=0)
        return Embeddings(vectors + 2 * spreads * rng.normal(size=vectors.shape), names)

    def lone_over_others(traits):
        squares = np.square(traits.values).sum(axis=1)
        return squares[::2].mean() / squares[1::2].mean()

    assert lone_over_others(leaf_traits(collection(), protocol=STANDARD_1)) > 2
    # The mean has a standard error of 0.01. Noise that is understated by a tenth adds up to 0.15.
    ratios = [lone_over_others(species_traits(collection())) for _ in range(16)]
    assert np.mean(ratios) == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("copies", [1, 3])
def test_with_no_variation_within_species_the_traits_are_the_protocols(copies):
    vectors = np.random.default_rng(0).normal(size=(5, 7)).astype(np.float32)
    embeddings = Embeddings(vectors.repeat(copies, axis=0), labels(5, copies))
    expected = leaf_traits(embeddings, protocol=STANDARD_1).values
    np.testing.assert_allclose(species_traits(embeddings).values, expected, atol=1e-9)
