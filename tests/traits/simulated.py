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


# The photos of each species, and the columns.
NOISES = {
    "8 columns, 5 photos": ([5] * 40, 8),
    "384 columns, 3 or 60 photos": ([3] * 20 + [60] * 20, 384),
    "2 columns, 1 photo": ([1] * 30, 2),
    "384 columns, 1 photo": ([1] * 30, 384),
    "100 columns, 1 or 2 photos": ([1] * 25 + [2] * 5, 100),
    "6 species, 3 columns, 1 photo": ([1] * 6, 3),
    "6 species, 100 columns, 1 photo": ([1] * 6, 100),
    "5 species, 16 columns, 2 to 20 photos": ([2, 2, 5, 20, 20], 16),
}


def noise(name, seed):
    photos, width = NOISES[name]
    labels = tuple(f"G{number:02} sp" for number, count in enumerate(photos) for _ in range(count))
    return Embeddings(np.random.default_rng(seed).normal(size=(len(labels), width)), labels)


def evolved(seed, traits=24, width=96):
    """Mix 20 species' traits of unequal rates into more columns, with 1 to 12 photos of each."""
    tree, matrix = species(20, traits=traits, seed=seed)
    rng = np.random.default_rng([seed, 1])
    means = (matrix.values / np.arange(1, traits + 1) ** 0.3) @ rng.normal(size=(traits, width))
    photos = rng.choice([1, 2, 4, 12], 20)
    scatter = rng.normal(size=(photos.sum(), width)) * 4 / np.arange(1, width + 1) ** 0.3
    labels = tuple(np.repeat(matrix.taxa, photos).tolist())
    return tree, Embeddings(means.repeat(photos, axis=0) + scatter, labels)
