"""K-mult, rates and convergence on a known tree, against phytools and against simulation."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from rovebench.errors import InputError
from rovebench.phylo.io.tree_files import parse_newick
from rovebench.phylo.traits import TraitMatrix
from rovebench.traits.comparative.analysis import TreeSignal
from rovebench.traits.comparative.brownian import Brownian, shared_paths, squared_distances
from rovebench.traits.comparative.convergence import LEVEL, alike_pairs, lower_tail
from rovebench.traits.comparative.matching import TipsOnTree
from rovebench.traits.tips import Tips
from tests.traits.simulated import species

PHYTOOLS = json.loads((Path(__file__).parent / "phytools" / "values.json").read_text())


def signal_of(tree, taxa, values, errors=None):
    tree = parse_newick(tree) if isinstance(tree, str) else tree
    on_tree = TipsOnTree.of(tree, Tips.named(taxa), None)
    traits = TraitMatrix(tuple(taxa), values, errors)
    return TreeSignal.of(on_tree, traits, kinds=[""] * len(on_tree.tips), seed=0)


@pytest.mark.parametrize("name", PHYTOOLS)
def test_the_statistics_are_those_of_phytools(name):
    case = PHYTOOLS[name]
    tree, values = parse_newick(case["tree"]), np.reshape(case["values"], (12, 3))
    found = signal_of(tree, tree.taxa[::-1], values[::-1])
    assert found.k_mult == pytest.approx(case["k_mult"], rel=1e-7)
    assert found.rates[0].rate == pytest.approx(np.mean(case["rates"]), rel=1e-7)
    shared = shared_paths(tree)
    model = Brownian.of(shared[:12])
    ancestors = model.ancestors(values, shared)[:, 0]
    assert ancestors[:12] == pytest.approx(values[:, 0])
    assert np.sort(ancestors[12:]) == pytest.approx(case["ancestors"], abs=1e-6)
    for trait, k, p in zip(values.T, case["k"], case["p"], strict=True):
        ours = model.k_mult(trait[:, None], seed=0)
        assert ours[0] == pytest.approx(k, rel=1e-7)
        assert ours[1] == pytest.approx(p, abs=4 * np.sqrt(p * (1 - p) / 830) + 0.002)


def test_a_clade_has_its_own_rate_with_and_without_errors():
    tree, matrix = species(45, traits=400, seed=1)
    fast = signal_of(tree, matrix.taxa, matrix.values).rates[1].species
    rows = np.isin(matrix.taxa, fast)
    values, errors = np.where(rows[:, None], 2, 1) * matrix.values, np.linspace(0.001, 0.02, 45)
    values += np.random.default_rng(0).normal(size=values.shape) * np.sqrt(errors)[:, None]
    _, first, *others = signal_of(tree, matrix.taxa, values, errors).rates
    assert first.rate > first.rate_less_error == pytest.approx(4, rel=0.15)
    assert others
    assert [other.rate_less_error for other in others] == pytest.approx([1] * len(others), rel=0.2)


@pytest.mark.parametrize("bound", [1e-4, 0.05, 0.3, 0.7])
def test_the_tail_is_near_the_beta_law_of_equal_traits(bound):
    exact = stats.beta(5, 15).cdf(bound / 4)
    assert lower_tail(np.repeat([0.0, 4.0], [30, 10]), bound) == pytest.approx(exact, rel=0.03)


@pytest.mark.parametrize("errors_known", [True, False])
def test_false_pairs_are_rare_with_correlated_traits_and_uneven_errors(errors_known):
    rng, alarms = np.random.default_rng(0), 0
    for seed in range(40):
        tree, matrix = species(24, traits=120, seed=seed)
        errors = 0.05 / rng.integers(1, 11, 24)
        values = matrix.values / np.sqrt(np.arange(1, 121))
        values += rng.normal(size=values.shape) * np.sqrt(errors)[:, None]
        paths = squared_distances(shared_paths(tree)[:24])
        known = errors if errors_known else None
        alarms += bool(alike_pairs(values, known, paths, below=LEVEL / 276))
    assert alarms <= 4  # a true rate of 5% gives more in 5% of such trials


def test_a_mimic_is_found_and_a_sister_is_not():
    tree, matrix = species(24, traits=40, seed=2)
    paths, values = squared_distances(shared_paths(tree)[:24]), matrix.values.copy()
    sisters = np.unravel_index((paths + 9 * np.eye(24)).argmin(), paths.shape)
    values[sisters[0]] = values[sisters[1]]
    model = paths[sisters[0]].argmax()
    mimic = next(row for row in np.argsort(-paths[model]) if row not in sisters)
    values[mimic] = values[model] + (values[mimic] - values[model]) / 6
    found = signal_of(tree, tree.taxa, values)
    first = found.pairs[0]
    assert {first.species_a, first.species_b} == {tree.taxa[model], tree.taxa[mimic]}
    assert first.p_value == pytest.approx(276 * first.p_uncorrected)
    assert first.path_length == pytest.approx(paths[model, mimic])
    assert {tree.taxa[row] for row in sisters} not in [
        {pair.species_a, pair.species_b} for pair in found.pairs
    ]


VALUES = np.random.default_rng(0).normal(size=(5, 3))
NAMES = ("A a", "A b", "B a", "C a", "D a")


@pytest.mark.parametrize(
    ("tree", "note"),
    [
        ("((A:1,B:1):1,(C:1,D:1):1);", "share a genus's leaf"),
        ("(((A_a:0,A_b:0):1,B:1):1,(C:1,D:1):1);", "no length between"),
        ("(((A_a:1e-9,A_b:1e-9):1,B:1):1,((C:1,D:1):0.5,E:1.5):0.5);", "pruned (1): E"),
    ],
)
def test_species_at_one_point_are_averaged(tree, note):
    means = np.vstack([VALUES[:2].mean(axis=0), VALUES[2:]])
    expected = signal_of("((A:1,B:1):1,(C:1,D:1):1);", "ABCD", means)
    found = signal_of(tree, NAMES, VALUES)
    assert found.k_mult == pytest.approx(expected.k_mult)
    assert found.rates[0].rate == pytest.approx(expected.rates[0].rate)
    assert note in " ".join(found.on_tree.notes)


@pytest.mark.parametrize("tree", ["(((A,B),C),(D,E));", "(((A:0,B:0):0,C:0):0,(D:0,E:0):0);"])
def test_a_tree_without_lengths_gets_grafens(tree):
    found = signal_of(tree, "ABCDE", VALUES)
    expected = signal_of("(((A:1,B:1):1,C:2):2,(D:1,E:1):3);", "ABCDE", VALUES)
    assert found.k_mult == pytest.approx(expected.k_mult)
    assert (found.rates, "Grafen" in found.on_tree.notes[0]) == ((), True)


def test_a_star_shows_nothing_and_a_leaf_may_lie_at_the_root():
    star = signal_of("(A:1,B:1,C:1,D:1,E:1);", "ABCDE", VALUES)
    assert (star.k_mult, star.p_value) == pytest.approx((1, 1))
    assert "groups none" in star.on_tree.notes[0]
    at, near = (
        signal_of(f"(A:{length},((B:1,C:1):1,(D:1,E:1):1):1);", "ABCDE", VALUES)
        for length in (0, 1e-7)
    )
    assert at.k_mult == pytest.approx(near.k_mult, rel=1e-5)
    assert "not ultrametric" in at.on_tree.notes[0]


@pytest.mark.parametrize(
    ("tree", "words"),
    [
        ("((A,B),(C,X));", "fall on 3 of its leaves"),
        ("((A:1,B:-1):1,(C:1,D:1):1);", "negative length"),
        ("((A:0,B:0):1,(C:0,D:0):1);", "only 2 points"),
    ],
)
def test_a_tree_that_cannot_serve_is_refused(tree, words):
    with pytest.raises(InputError, match=words):
        signal_of(tree, "ABCDE", VALUES)


@pytest.mark.parametrize(
    "change",
    [
        lambda values: np.round(values[:, :3]),
        lambda values: 1.0 * (values[:, :1] > values[:, 0].mean()),
        lambda values: values * np.r_[1000, np.ones(29)][:, None],
    ],
    ids=["counts", "two states", "one species in another unit"],
)
def test_neither_ties_nor_an_outlier_make_pairs(change):
    tree, matrix = species(30, traits=40, seed=1)
    assert signal_of(tree, matrix.taxa, change(matrix.values)).pairs == ()
