import itertools
from dataclasses import replace

import numpy as np
import pytest

from rovebench import PAPER_2022, Embeddings, InferenceSettings, estimate_tree, infer_tree
from rovebench.phylo.engines.short_runs import short_runs
from rovebench.phylo.posterior.summaries import clade_names
from rovebench.traits.resampling import resampled
from tests.phylo.posteriors import reference, reference_clades
from tests.traits.simulated import species, specimens

UPGMA = InferenceSettings(engine="upgma")


def test_support_is_the_share_of_all_possible_draws():
    photos = {"a": [0.0, 1.0, 5.0], "b": [2.1, 4.3], "c": [3.7, 6.4, 7.9]}
    means = [
        [np.mean(draw) for draw in itertools.product(values, repeat=len(values) - 1)]
        for values in photos.values()
    ]
    exact = np.mean(
        [abs(a - b) < min(abs(a - c), abs(b - c)) for a, b, c in itertools.product(*means)]
    )
    labels = tuple(name for name, values in photos.items() for _ in values)
    embeddings = Embeddings(np.concatenate(list(photos.values()))[:, None], labels)
    estimate = estimate_tree(embeddings, UPGMA, resamples=1000, protocol=PAPER_2022)
    assert 0.3 < exact < 0.8
    assert estimate.specimen_support == {("a", "b"): pytest.approx(exact, abs=0.05)}


def test_means_vary_by_their_standard_errors_and_a_lone_photo_by_the_others_deviation():
    vectors = np.array([1.0, 5.0, 0.0, 3.0, 9.0, 100.0])[:, None]
    embeddings = Embeddings(vectors, ("a", "a", "b", "b", "b", "c"))
    copies = resampled(embeddings, 3000, np.random.default_rng(0))
    draws = np.array([copy.vectors[:, 0] for copy in copies])
    assert draws[:, 0].var() == pytest.approx(8 / 2, rel=0.1)
    assert draws[:, 1:3].mean(axis=1).var() == pytest.approx(21 / 3, rel=0.1)
    assert draws[:, 3].var() == pytest.approx((2 * 8 + 3 * 21) / 5, rel=0.1)
    assert draws.shape[1] == 4


def test_support_says_how_often_other_specimens_give_the_clade():
    """With fewer photos than values, whitening hides the very variation that it was fitted to."""
    rng = np.random.default_rng(0)
    labels = tuple(f"G{number} sp" for number in range(10) for _ in range(4))
    spreads = 6 / np.arange(1, 201) ** 0.6
    claimed, again = [], []
    for _ in range(8):
        means = 0.3 * rng.normal(size=(10, 200)).repeat(4, axis=0)
        first, second = (
            Embeddings(means + spreads * rng.normal(size=means.shape), labels) for _ in range(2)
        )
        estimate = estimate_tree(first, UPGMA, resamples=20)
        others = clade_names(estimate_tree(second, UPGMA, resamples=0).tree)
        claimed += estimate.specimen_support.values()
        again += [clade in others for clade in estimate.specimen_support]
    assert np.mean(claimed) == pytest.approx(np.mean(again), abs=0.15)


def test_short_runs_sample_the_posterior_that_revbayes_does():
    matrix, posterior = reference("weak6")
    # They start from the trees of other data, which they must forget.
    settings, rng = InferenceSettings(threads=1, moves=5000), np.random.default_rng(0)
    near = infer_tree(replace(matrix, values=np.roll(matrix.values, 1, axis=0)), settings)
    runs = short_runs([matrix] * 100, settings, near=near, rng=rng)
    found = [set(clade_names(tree)) for trees in runs for tree in trees]
    for clade, probability in reference_clades(posterior).items():
        assert np.mean([clade in tree for tree in found]) == pytest.approx(probability, abs=0.08)


@pytest.mark.parametrize("engine", ["native", "upgma", "nj"])
def test_scattered_specimens_lower_support(engine):
    _, matrix = species(8, traits=200, seed=1)
    settings = InferenceSettings(engine=engine, moves=20_000)

    def support(noise):
        embeddings = specimens(matrix, photos=4, noise=noise)
        estimate = estimate_tree(embeddings, settings, resamples=15, protocol=PAPER_2022)
        return np.mean([estimate.specimen_support[c] for c in clade_names(estimate.tree)[:-1]])

    assert support(0.01) > support(5.0) + 0.2


def test_a_seed_has_one_result_whatever_the_threads():
    embeddings = specimens(species(6, traits=10, seed=2)[1], photos=3, noise=1.0)
    first, again, other = (
        estimate_tree(
            embeddings, InferenceSettings(seed=seed, threads=threads, moves=5000), resamples=5
        ).specimen_support
        for seed, threads in [(1, 1), (1, 2), (2, 1)]
    )
    assert first == again != other


def test_lone_species_are_named_and_too_many_give_no_support(caplog):
    _, matrix = species(5, traits=10, seed=3)
    estimate = estimate_tree(specimens(matrix, photos=[1, 3, 3, 3, 3], noise=0.1), UPGMA)
    assert (estimate.lone_species, estimate.resamples) == (("G00 sp",), 100)
    assert "as if they varied like the others: G00 sp" in caplog.text

    embeddings = specimens(matrix, photos=[1, 1, 1, 1, 2], noise=0.1)
    estimate = estimate_tree(embeddings, InferenceSettings(moves=5000))
    assert [support.name for support in estimate.supports] == ["posterior"]
    assert "no specimen support" in caplog.text
    assert estimate.resamples == 0
