"""A few trees from each of many matrices, for a small part of the cost of as many full runs."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from rovebench.phylo.engines.distances import neighbour_joining, trait_distances, upgma
from rovebench.phylo.posterior.draws import Draws
from rovebench.phylo.posterior.settings import InferenceSettings
from rovebench.phylo.traits import TraitMatrix
from rovebench.phylo.tree import Tree


@dataclass(frozen=True)
class RunLength:
    """All but `chains` are for each chain, and all but `chains` and `draws` are in sweeps."""

    chains: int
    cooling: int
    settling: int
    draws: int
    thinning: int


_FOR_SUPPORT = RunLength(chains=2, cooling=40, settling=10, draws=5, thinning=2)


def short_run(matrix: TraitMatrix, settings: InferenceSettings, length: RunLength) -> Draws:
    """Sample natively for a fixed length, whether or not the chains agree by then."""
    from rovebench.phylo.engines.native.chains import Chains
    from rovebench.phylo.engines.native.sampler import COLD, cool

    settings = settings.model_copy(update={"chains": length.chains})
    with ThreadPoolExecutor(settings.chains_at_once()) as pool:
        chains = Chains(matrix, settings, pool)
        cool(chains, length.cooling)
        if length.settling:
            chains.draw(1, thinning=length.settling, powers=COLD)
        return chains.draw(length.draws, thinning=length.thinning, powers=COLD)


def short_runs(
    matrices: Iterable[TraitMatrix], settings: InferenceSettings, *, rng: np.random.Generator
) -> Iterator[list[Tree]]:
    """Yield each matrix's trees, by the engine's method. The native sampler stands in for RevBayes.

    Chains start from random trees, so no run leans towards the tree whose support is asked for.
    """
    if settings.engine in ("upgma", "nj"):
        for matrix in matrices:
            # Ties fall at random: by row order, one of several equal trees would win every time.
            order = rng.permutation(len(matrix.taxa))
            distances = trait_distances(matrix.values[order])
            distances = (distances / (distances.max() or 1.0)).round(12)
            taxa = tuple(matrix.taxa[row] for row in order)
            if settings.engine == "upgma":
                yield [upgma(taxa, distances, matrix.constraint)]
            else:
                yield [neighbour_joining(taxa, distances)]
        return

    for matrix in matrices:
        own = settings.model_copy(update={"seed": int(rng.integers(2**63))})
        draws = short_run(matrix, own, _FOR_SUPPORT)
        yield [draws.tree(draw) for draw in range(len(draws))]
