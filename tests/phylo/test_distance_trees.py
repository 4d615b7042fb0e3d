import subprocess

import numpy as np
import pytest

from rovebench.phylo.engines.distances import neighbour_joining, trait_distances, upgma
from rovebench.phylo.posterior.brownian import random_clock_tree
from rovebench.phylo.tree import Tree
from tests.phylo.posteriors import names, simulated


def path_lengths(tree):
    under = tree.membership()
    shared = (under.T * tree.lengths) @ under
    return np.add.outer(shared.diagonal(), shared.diagonal()) - 2 * shared


@pytest.mark.parametrize("taxa", [2, 3, 4, 17, 60])
def test_each_method_recovers_the_trees_that_it_assumes(taxa):
    rng = np.random.default_rng(taxa)
    clock = random_clock_tree(names(taxa), birth_rate=1.0, rng=rng)
    distances = path_lengths(clock)
    assert path_lengths(upgma(clock.taxa, distances)) == pytest.approx(distances)

    distances = path_lengths(Tree(clock.taxa, clock.parents, rng.random(2 * taxa - 1)))
    joined = neighbour_joining(clock.taxa, distances)
    assert path_lengths(joined) == pytest.approx(distances)
    assert (joined.parents[:-1] > np.arange(joined.root)).all()
    assert (joined.lengths @ joined.membership()).max() == pytest.approx(distances.max() / 2)


def test_neighbour_joining_matches_ape(program, tmp_path):
    noisy = simulated(15, 40).values + np.random.default_rng(1).normal(size=(15, 40))
    distances = trait_distances(noisy)
    np.savetxt(tmp_path / "distances.txt", distances)
    script = """
        d <- as.matrix(read.table("distances.txt")); rownames(d) <- colnames(d)
        tree <- ape::nj(d); stopifnot(tree$edge.length >= 0)
        cat(cophenetic(tree)[colnames(d), colnames(d)])
    """
    output = subprocess.check_output([program("Rscript"), "-e", script], cwd=tmp_path, text=True)
    found = path_lengths(neighbour_joining(names(15), distances))
    assert found.ravel() == pytest.approx(np.array(output.split(), float), abs=1e-5)


def test_distances_use_only_the_traits_that_both_taxa_have():
    values = np.array([[1.0, 5.0, np.nan], [3.0, 9.0, 2.0], [np.nan, np.nan, 5.0]])
    expected = [[0, 10, np.nan], [10, 0, 9], [np.nan, 9, 0]]
    np.testing.assert_array_equal(trait_distances(values), expected)
