"""The model's errors, count and signal where views or values are lacking."""

from dataclasses import replace

import numpy as np
import pytest

from rovebench import Embeddings, TraitMatrix
from rovebench.traits.model import TraitModel
from rovebench.traits.signal import Signal
from rovebench.traits.species import species_traits
from tests.traits.simulated import photographed, species, specimens

MATRIX = species(12, traits=200, seed=0)[1]


def worth(values):
    return TraitModel.of_matrix(replace(MATRIX, values=values)).effective_traits


def test_a_view_that_one_species_lacks_leaves_the_errors_as_they_were():
    rows = photographed(species(12, traits=40, seed=0)[1], specimens=6, noise=0.3)
    lacking = (np.array(rows.labels) == "G00 sp") & (np.array(rows.views) == "ventral")
    whole, part = species_traits(rows), species_traits(rows.take(~lacking))
    np.testing.assert_allclose(part.errors, whole.errors, rtol=0.15)


def test_a_species_given_twice_adds_no_change():
    rows = specimens(MATRIX, photos=3, noise=0.1)
    twice = Embeddings(np.vstack([rows.vectors, rows.vectors[:3]]), rows.labels + ("Z z",) * 3)
    once, again = (TraitModel.of_specimens(each, None, None) for each in (rows, twice))
    assert again.effective_traits == pytest.approx(once.effective_traits, rel=0.3)


def test_constant_and_empty_columns_are_no_traits():
    wide = MATRIX.values[:, :14]
    padded = np.hstack([wide, np.ones((12, 50)), np.full((12, 1), np.nan)])
    assert worth(wide) == worth(padded) == 14


def test_gaps_do_not_cut_the_count_to_the_number_of_species():
    gaps = np.random.default_rng(0).random(MATRIX.values.shape) < 0.4
    assert worth(np.where(gaps, np.nan, MATRIX.values)) > 30


@pytest.mark.parametrize("known", [0, 1])
def test_a_taxon_that_cannot_be_compared_hides_no_signal(known):
    values = np.full((13, 201), np.nan)
    values[1:, 1:], values[0, :known] = MATRIX.values, 1.0
    model = TraitModel.of_matrix(TraitMatrix(("Z z", *MATRIX.taxa), values))
    assert model.signal == Signal(None, 1 / 200)
    assert model.effective_traits == pytest.approx(worth(MATRIX.values))
