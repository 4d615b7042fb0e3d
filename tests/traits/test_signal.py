from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from rovebench import Embeddings, TraitMatrix
from rovebench.traits import signal
from rovebench.traits.signal import Signal, find_signal, species_differ, tree_like
from rovebench.traits.species import species_traits
from tests.traits.simulated import evolved, photographed, species


@pytest.fixture
def few_draws(monkeypatch):
    monkeypatch.setattr(signal, "_DRAWS", 19)
    monkeypatch.setattr(signal, "LEVEL", 1 / 20)
    monkeypatch.setattr(signal, "_QUARTETS", 300)


def assert_uniform(p_values, rng):
    spread = np.array(p_values) - rng.random(len(p_values)) / 20
    assert stats.kstest(spread, "uniform").pvalue > 0.001


def test_unrelated_species_are_not_tree_like_whatever_their_covariance_and_errors(few_draws):
    rng, errors = np.random.default_rng(0), np.repeat([0.0, 0.3], 8)
    scales = np.sqrt(0.1 + errors)[:, None] / np.arange(1, 41) ** 0.7
    errors *= np.mean(1 / np.arange(1, 41) ** 1.4)
    taxa = tuple(f"t{number}" for number in range(16))
    matrices = (TraitMatrix(taxa, rng.normal(0, scales), errors) for _ in range(150))
    assert_uniform([tree_like(matrix, rng) for matrix in matrices], rng)


def test_specimens_that_differ_do_not_pass_for_species(few_draws):
    """Each has two views and two photos of each, which are all alike."""
    rng = np.random.default_rng(0)
    rows = Embeddings(
        np.zeros((72, 5)),
        tuple(f"G{row // 12} sp" for row in range(72)),
        specimens=tuple(f"S{row // 4}" for row in range(72)),
        views=("dorsal", "ventral") * 36,
    )
    vectors = (rng.normal(rng.normal(size=(18, 5)).repeat(4, axis=0), 0.1) for _ in range(100))
    assert_uniform([species_differ(replace(rows, vectors=each), rng) for each in vectors], rng)


def test_strong_lighting_hides_no_difference():
    rng = np.random.default_rng(0)
    vectors = rng.normal(rng.normal(size=(10, 20)).repeat(6, axis=0), [1000] * 3 + [1] * 17)
    rows = Embeddings(vectors, tuple(f"G{row // 6} sp" for row in range(60)))
    assert species_differ(rows, rng) == 1 / 200


@pytest.mark.parametrize(
    "rows", [evolved(0)[1], photographed(species(12, traits=60, seed=0)[1], specimens=2, noise=0.3)]
)
def test_a_tree_is_found(rows):
    assert find_signal(species_traits(rows), rows) == Signal(1 / 200, 1 / 200)


def test_species_that_differ_without_a_tree_are_said_to():
    rng = np.random.default_rng(0)
    vectors = rng.normal(rng.normal(size=(20, 50)).repeat(4, axis=0), 0.1)
    rows = Embeddings(vectors, tuple(f"G{row // 4} sp" for row in range(80)))
    found = find_signal(species_traits(rows), rows)
    assert (found.found, found.species_differ_p, found.is_chance(20)) == (False, 1 / 200, True)
    assert "no more like a tree than chance" in found.doubt()


@pytest.mark.parametrize("values", [np.eye(3), np.eye(9)])
def test_three_species_or_a_perfect_star_show_no_tree(values):
    found = find_signal(TraitMatrix(tuple("abcdefghi"[: len(values)]), values), None)
    assert not found.found


def test_too_few_specimens_are_no_evidence_against_the_species():
    rows = Embeddings(np.array([[0.0], [0.1], [5], [5.1], [20], [20.1]]), tuple("aabbcc"))
    assert species_differ(rows, np.random.default_rng(0)) is None
