"""RevBayes's reference posteriors, and small helpers for the tests of tree inference."""

import json
from pathlib import Path

import numpy as np

from rovebench.phylo.io.matrix_files import read_matrix
from rovebench.phylo.posterior.brownian import random_clock_tree, simulate_traits

FOLDER = Path(__file__).parent / "reference" / "revbayes"
NAMES = ["weak6", "sim12", "moths22"]


def reference(name):
    posterior = json.loads((FOLDER / f"{name}.posterior.json").read_text())
    return read_matrix(FOLDER / f"{name}.nex"), posterior


def reference_clades(posterior):
    return {tuple(clade["taxa"]): clade["p"] for clade in posterior["clades"]}


def clades_of(sample):
    return {clade.taxa: clade.probability for clade in sample.clades}


def largest_gap(one, other):
    return max(abs(one.get(clade, 0) - other.get(clade, 0)) for clade in one | other)


def names(count):
    return tuple(f"t{number:02}" for number in range(count))


def simulated(taxa, traits, *, seed=0):
    rng = np.random.default_rng(seed)
    tree = random_clock_tree(names(taxa), birth_rate=1.0, rng=rng)
    return simulate_traits(tree, traits=traits, sigma2=1.0, rng=rng)
