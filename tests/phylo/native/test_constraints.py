"""A constrained run is the unconstrained one, without the trees that break the constraint."""

from collections import Counter
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rovebench.errors import InputError
from rovebench.phylo.engines.distances import trait_distances, upgma
from rovebench.phylo.engines.inference import infer_tree
from rovebench.phylo.engines.native.sampler import COLD
from rovebench.phylo.engines.short_runs import best_tree, short_runs
from rovebench.phylo.io.tree_files import parse_newick
from rovebench.phylo.posterior.brownian import log_likelihood, random_clock_tree
from rovebench.phylo.posterior.settings import InferenceSettings
from rovebench.phylo.posterior.summaries import clade_names, nested_parents, summarise
from rovebench.phylo.traits import TraitMatrix
from rovebench.phylo.tree import Tree
from tests.phylo.native.test_correctness import LADDERS, draw
from tests.phylo.posteriors import largest_gap, names, simulated

WEAK = TraitMatrix(tuple("abcdef"), np.random.default_rng(3).normal(size=(6, 2)))


def keeps(clades, constraint):
    cut_down = {frozenset(clade) & set(constraint.taxa) for clade in clades}
    return set(map(frozenset, clade_names(constraint))) <= cut_down


def clades_and_lengths(draws):
    """Each distinct topology's clades, with the lengths of its trees."""
    _, first, kind = np.unique(
        np.sort(draws.clade_ids), axis=0, return_index=True, return_inverse=True
    )
    return [
        (clade_names(draws.tree(row)), draws.tree_length[kind == number])
        for number, row in enumerate(first)
    ]


def shares_and_length(topologies):
    lengths = np.concatenate([lengths for _, lengths in topologies])
    shares = Counter()
    for clades, own in topologies:
        shares.update(dict.fromkeys(clades, len(own) / len(lengths)))
    return shares, lengths.mean()


@pytest.fixture(scope="module")
def unconstrained():
    return clades_and_lengths(draw(WEAK, 100_000))


@LADDERS
@pytest.mark.parametrize(
    "newick", ["((a,b),c,d,e,f);", "((a,b),c);", "((a,b),(c,d));", "(((a,b),c,d),e);"]
)
def test_the_posterior_is_the_unconstrained_one_filtered(unconstrained, newick, powers):
    constraint = parse_newick(newick)
    found = clades_and_lengths(draw(replace(WEAK, constraint=constraint), 10_000, powers=powers))
    assert all(keeps(clades, constraint) for clades, _ in found)
    kept = [topology for topology in unconstrained if keeps(topology[0], constraint)]
    assert 3000 < sum(len(lengths) for _, lengths in kept) < 150_000
    (shares, length), (expected, expected_length) = map(shares_and_length, (found, kept))
    assert largest_gap(shares, expected) < 0.03
    assert length == pytest.approx(expected_length, abs=0.04)


def random_constraint(taxa, rng):
    some = tuple(rng.permutation(taxa)[: rng.integers(3, len(taxa) + 1)].tolist())
    *clades, whole = clade_names(random_clock_tree(some, birth_rate=1.0, rng=rng))
    return Tree(some, nested_parents(some, [*(c for c in clades if rng.random() < 0.6), whole]))


@given(taxa=st.integers(3, 25), seed=st.integers(0, 1000))
def test_every_start_and_draw_keeps_a_constraint_that_the_data_contradict(taxa, seed):
    rng = np.random.default_rng(seed)
    constraint = random_constraint(names(taxa), rng)
    matrix = replace(simulated(taxa, 10, seed=seed), constraint=constraint)
    trees = [random_clock_tree(matrix.taxa, birth_rate=1.0, rng=rng, constraint=constraint)]
    for powers in (COLD, (1.0, 0.7, 0.3)):
        draws = draw(matrix, 3, powers=powers, warm_up=5, seed=seed)
        trees += map(draws.tree, range(len(draws)))
        plain = log_likelihood(trees[-1], matrix, sigma2=draws.sigma2[-1])
        assert draws.log_likelihood[-1] == pytest.approx(plain, abs=1e-4)
    near = summarise(draw(matrix, 4, warm_up=5, seed=seed), InferenceSettings(), moves=0, seconds=0)
    trees.append(best_tree(matrix, InferenceSettings(chains=2, threads=1), near=near))
    for engine in ("native", "upgma"):
        trees += next(short_runs([matrix], InferenceSettings(engine=engine), near=near, rng=rng))
    assert all(keeps(clade_names(tree), constraint) for tree in trees)
    assert all((tree.lengths >= 0).all() for tree in trees)


@given(taxa=st.integers(3, 10), seed=st.integers(0, 1000))
def test_constrained_linkage_joins_the_nearest_pair_that_breaks_no_clade(taxa, seed):
    constraint = random_constraint(names(taxa), np.random.default_rng(seed))
    distances = trait_distances(simulated(taxa, 5, seed=seed).values)
    held, clades = set(constraint.taxa), list(map(set, clade_names(constraint)))

    def fits(group):
        part = {names(taxa)[row] for row in group} & held
        return all(part <= clade or clade <= part or not part & clade for clade in clades)

    groups, expected = [(row,) for row in range(taxa)], set()
    while len(groups) > 1:
        pairs = [pair for pair in combinations(groups, 2) if fits(pair[0] + pair[1])]
        one, other = min(pairs, key=lambda pair: distances[np.ix_(*pair)].mean())
        groups = [*(group for group in groups if group not in (one, other)), one + other]
        expected.add(tuple(names(taxa)[row] for row in sorted(one + other)))
    assert set(clade_names(upgma(names(taxa), distances, constraint))) == expected


@pytest.mark.parametrize(
    ("fields", "engine", "words"),
    [
        ({"constraint": parse_newick("((a,b),c);")}, "nj", "cannot keep a constraint"),
        ({"constraint": parse_newick("((a,b),c);")}, "revbayes", "cannot keep a constraint"),
        ({"constraint": parse_newick("((a,b),z);")}, "native", "not taxa of the matrix: z"),
        ({"constraint": "taxonomy"}, "native", "must be a tree"),
    ],
)
def test_what_an_engine_cannot_take_is_refused(fields, engine, words):
    with pytest.raises(InputError, match=words):
        infer_tree(replace(WEAK, **fields), InferenceSettings(engine=engine))
