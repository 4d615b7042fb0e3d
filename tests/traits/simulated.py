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


def photographed(matrix, *, specimens, noise, seed=0):
    """Show half of the traits from above and half from below, each view in a place of its own."""
    rng, (count, traits) = np.random.default_rng(seed), matrix.values.shape
    sides = rng.normal(matrix.values.repeat(specimens, axis=0), noise).reshape(-1, 2, traits // 2)
    sides = sides * [[1], [3]] + rng.normal(0, 3, (2, traits // 2))
    return Embeddings(
        sides.reshape(-1, traits // 2),
        tuple(np.repeat(matrix.taxa, 2 * specimens).tolist()),
        specimens=tuple(f"S{number // 2}" for number in range(2 * specimens * count)),
        views=("dorsal", "ventral") * (specimens * count),
    )
