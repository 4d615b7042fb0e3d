from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform

from rovebench import Embeddings, InferenceSettings, estimate_tree
from rovebench.phylo.posterior.summaries import clade_names
from rovebench.traits.resampling import resampled
from rovebench.traits.species import species_traits
from tests.traits.simulated import photographed, species

NJ = InferenceSettings(engine="nj")


def squares(embeddings):
    found = squareform(pdist(species_traits(embeddings).values, "sqeuclidean"))
    return found / found.mean()


def without(embeddings, view, taxa):
    return embeddings.take(~(np.isin(embeddings.labels, taxa) & np.isin(embeddings.views, view)))


def test_views_are_compared_like_with_like():
    """Species a and b have each other's sides, so that their averages are the same."""
    sides = {"a": (0, 10), "b": (10, 0), "c": (0, 9)}
    vectors = np.array([*sides.values()], dtype=float).reshape(-1, 1)
    found = squares(Embeddings(vectors, tuple("aabbcc"), views=("dorsal", "ventral") * 3))
    assert squareform(found, checks=False) / found[0, 2] == pytest.approx([200, 1, 181])


def test_a_specimen_counts_once_however_many_photos_it_has():
    once = photographed(species(6, traits=20, seed=0)[1], specimens=3, noise=0.5)
    repeated = once.take([*range(len(once.labels)), 0, 0, 0, 7])
    np.testing.assert_allclose(squares(repeated), squares(once), atol=1e-9)


@pytest.mark.parametrize("dorsal_too", [False, True])
def test_lacking_a_view_does_not_pull_species_together(dorsal_too):
    """A mean in the view's place would halve the squared distances among those that lack it."""
    ratios, agreement = [], []
    for seed in range(12):
        _, matrix = species(30, traits=200, seed=seed)
        whole = photographed(matrix, specimens=3, noise=0.3, seed=seed)
        group, taxa = np.random.default_rng(seed).permutation(30) % 3, np.array(matrix.taxa)
        some = without(whole, "ventral", taxa[group == 0])
        some = without(some, "dorsal", taxa[group == 1]) if dorsal_too else some
        found, true = squares(some), squares(whole)
        pairs = [np.ix_(group == one, group == other) for one, other in np.ndindex(3, 3)]
        ratios.append([found[each].mean() / true[each].mean() for each in pairs])
        agreement.append(np.corrcoef(found.ravel(), true.ravel())[0, 1])
    assert np.mean(ratios, axis=0) == pytest.approx(1, abs=0.04)
    assert np.mean(agreement) > 0.9


def test_a_view_that_only_one_clade_has_neither_spreads_nor_gathers_it():
    tree, matrix = species(30, traits=400, seed=1)
    clade = min(clade_names(tree), key=lambda clade: abs(len(clade) - 8))
    whole = photographed(matrix, specimens=3, noise=0.1)
    some = without(whole, "ventral", sorted({*matrix.taxa} - {*clade}))
    pairs = np.ix_(*[np.isin(matrix.taxa, clade)] * 2)
    assert squares(some)[pairs].mean() / squares(whole)[pairs].mean() == pytest.approx(1, abs=0.1)


def test_a_view_of_one_species_alone_changes_nothing():
    whole = photographed(species(8, traits=40, seed=0)[1], specimens=3, noise=0.5)
    dorsal = without(whole, "ventral", whole.labels)
    extra = without(whole, "ventral", whole.labels[6:])
    np.testing.assert_allclose(squares(extra), squares(dorsal), atol=1e-9)


def test_a_view_that_is_one_placeholder_for_all_changes_nothing():
    whole = photographed(species(7, traits=200, seed=0)[1], specimens=3, noise=0.5)
    blank = replace(whole, vectors=whole.vectors.copy())
    blank.vectors[1::2] = whole.vectors[1]
    dorsal = without(whole, "ventral", whole.labels)
    np.testing.assert_allclose(squares(blank), squares(dorsal), atol=1e-9)


class TestResampling:
    MATRIX = species(6, traits=40, seed=0)[1]

    @pytest.mark.parametrize("unknown", [{}, {"views": None}, {"specimens": None}])
    def test_one_specimen_from_both_sides_gives_no_support(self, caplog, unknown):
        embeddings = replace(photographed(self.MATRIX, specimens=1, noise=0.1), **unknown)
        estimate = estimate_tree(embeddings, NJ)
        assert (estimate.supports, estimate.resamples) == ((), 0)
        assert "no specimen support" in caplog.text

    def test_a_specimen_is_drawn_with_all_its_photos(self):
        embeddings = photographed(self.MATRIX, specimens=3, noise=1)
        animals = {tuple(both.ravel()) for both in embeddings.vectors.reshape(18, 2, -1)}
        for sample in resampled(embeddings, 5, np.random.default_rng(0)):
            assert {tuple(both.ravel()) for both in sample.vectors.reshape(12, 2, -1)} <= animals
            assert len(set(sample.specimens)) == 12

    def test_copies_of_photos_add_no_support(self):
        once = replace(photographed(self.MATRIX, specimens=3, noise=2), views=None)
        thrice = once.take(np.arange(36).repeat(3))
        first, second = (estimate_tree(each, NJ, resamples=20) for each in (once, thrice))
        assert first.specimen_support == second.specimen_support
        assert min(first.specimen_support.values()) < 0.8

    def test_a_lone_specimen_borrows_the_variation_of_each_view(self):
        vectors = np.array([0, 0, 2, 20, 50, 70], dtype=float)[:, None]
        embeddings = Embeddings(
            vectors, tuple("aaaabb"), specimens=tuple("xxyyzz"), views=("dorsal", "ventral") * 3
        )
        for sample in resampled(embeddings, 4, np.random.default_rng(0)):
            lender = 1 if sample.vectors[0] == 0 else -1
            moved = sample.vectors[2:, 0] - [50, 70]
            assert moved == pytest.approx(lender * np.sqrt(2) * np.array([1, 10]))
