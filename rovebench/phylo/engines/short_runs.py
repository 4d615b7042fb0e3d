"""A few trees from each of many matrices, for a small part of the cost of as many full runs."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from rovebench.phylo.engines.distances import neighbour_joining, trait_distances, upgma
from rovebench.phylo.posterior.settings import InferenceSettings
from rovebench.phylo.traits import TraitMatrix
from rovebench.phylo.tree import Tree

CHAINS = 2
SWEEPS_AT_EACH_POWER = 2
SETTLING_SWEEPS = 10
DRAWS, THINNING = 5, 2


def short_runs(
    matrices: Iterable[TraitMatrix], settings: InferenceSettings, *, rng: np.random.Generator
) -> Iterator[list[Tree]]:
    """Yield each matrix's trees, by the engine's method. The native sampler stands in for RevBayes.

    Chains start from random trees, so no run leans towards the tree whose support is asked for.
    """
    if settings.engine in ("upgma", "nj"):
        method = upgma if settings.engine == "upgma" else neighbour_joining
        for matrix in matrices:
            # Ties fall at random: by row order, one of several equal trees would win every time.
            order = rng.permutation(len(matrix.taxa))
            distances = trait_distances(matrix.values[order])
            distances = (distances / (distances.max() or 1.0)).round(12)
            yield [method(tuple(matrix.taxa[row] for row in order), distances)]
        return

    from rovebench.phylo.engines.native.chains import Chains
    from rovebench.phylo.engines.native.sampler import COLD, COOLING_POWERS

    with ThreadPoolExecutor(min(CHAINS, settings.chains_at_once())) as pool:
        for matrix in matrices:
            own = settings.model_copy(update={"chains": CHAINS, "seed": int(rng.integers(2**63))})
            chains = Chains(matrix, own, pool)
            for power in COOLING_POWERS:
                chains.draw(1, thinning=SWEEPS_AT_EACH_POWER, powers=(power,))
            chains.draw(1, thinning=SETTLING_SWEEPS, powers=COLD)
            draws = chains.draw(DRAWS, thinning=THINNING, powers=COLD)
            yield [draws.tree(draw) for draw in range(len(draws))]
