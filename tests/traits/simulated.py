"""Species on a known tree, and specimens that scatter around them."""

import numpy as np

from rovebench.embeddings import Embeddings
from rovebench.phylo.posterior.brownian import random_clock_tree, simulate_traits


def species(count, *, traits, seed):
    rng = np.random.default_rng(seed)
    taxa = tuple(f"G{number:02} sp" for number in range(count))
    tree = random_clock_tree(taxa, birth_rate=2.0, rng=rng)
    return tree, simulate_traits(tree, traits=traits, sigma2=1.0, rng=rng)


def specimens(matrix, *, photos, noise, seed=0):
    means = matrix.values.repeat(photos, axis=0)
    vectors = np.random.default_rng(seed).normal(means, noise)
    return Embeddings(vectors, tuple(np.repeat(matrix.taxa, photos).tolist()))
