"""From the draws of any sampler to clades, support, node ages and summary trees."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rovebench.phylo.posterior.brownian import log_prior
from rovebench.phylo.posterior.draws import Draws, clock_tree
from rovebench.phylo.posterior.sample import Clade, Trace, TreeSample
from rovebench.phylo.posterior.settings import InferenceSettings
from rovebench.phylo.tree import Tree

MOST_TREES = 1000
LEAST_PROBABILITY = 0.01


def summarise(
    draws: Draws, settings: InferenceSettings, *, moves: int, seconds: float
) -> TreeSample:
    """Summarise all draws, and keep an even share of them as trees."""
    probability = draws.clade_frequencies.mean(axis=0).round(12)
    prior = log_prior(
        taxa=len(draws.taxa),
        tree_length=draws.tree_length,
        sigma2=draws.sigma2,
        birth_rate=settings.birth_rate,
    )
    topologies = np.sort(draws.clade_ids, axis=1)
    log_probability = np.log(probability)
    most_credible = int(np.argmax([log_probability[ids].sum() for ids in topologies]))
    most_frequent, map_probability = _most_frequent(topologies, draws.log_likelihood + prior)

    wanted = probability >= LEAST_PROBABILITY
    wanted[draws.clade_ids[[most_credible, most_frequent]]] = True
    clades = _describe_clades(draws, probability, wanted)

    def tree_of(ids: NDArray[np.integer]) -> Tree:
        return _tree_of_clades(draws.taxa, [clades[clade] for clade in ids.tolist()])

    kept = np.linspace(0, len(draws) - 1, min(len(draws), MOST_TREES)).round().astype(int)
    proper = [clade for clade in clades.values() if len(clade.taxa) < len(draws.taxa)]
    traces = (draws.log_likelihood, prior, draws.sigma2, draws.tree_length)
    return TreeSample(
        taxa=draws.taxa,
        trees=tuple(draws.tree(draw) for draw in kept.tolist()),
        summary_tree=tree_of(draws.clade_ids[most_credible]),
        map_tree=tree_of(draws.clade_ids[most_frequent]),
        converged=not draws.diagnostics.failures(),
        moves=moves,
        seconds=seconds,
        majority_tree=tree_of(np.flatnonzero(probability > 0.5)),
        map_probability=map_probability,
        clades=tuple(sorted(proper, key=lambda clade: (-clade.probability, clade.taxa))),
        diagnostics=draws.diagnostics,
        trace=Trace(*map(draws.by_chain, traces)),
        settings=settings,
    )


def clade_names(tree: Tree) -> list[tuple[str, ...]]:
    """Return the sorted taxa under each inner node."""
    names = np.array(tree.taxa, dtype=object)
    return [tuple(sorted(names[under])) for under in tree.membership()[len(names) :]]


def with_clades_of(sample: TreeSample, tree: Tree) -> TreeSample:
    """List this tree's clades too. Those that were not listed are in under 1% of the draws."""
    listed = {clade.taxa for clade in sample.clades}
    rare = (Clade(taxa, 0.0) for taxa in sorted(clade_names(tree)[:-1]) if taxa not in listed)
    return replace(sample, clades=(*sample.clades, *rare))


def _most_frequent(
    topologies: NDArray[np.int32], log_posterior: NDArray[np.float64]
) -> tuple[int, float]:
    """Return a draw of the commonest topology, and its share. Density breaks ties."""
    numbers: dict[bytes, int] = {}
    topology = np.array([numbers.setdefault(ids.tobytes(), len(numbers)) for ids in topologies])
    counts = np.bincount(topology)[topology]
    draw = int(np.lexsort((log_posterior, counts))[-1])
    return draw, float(counts[draw] / len(counts))


def _describe_clades(
    draws: Draws, probability: NDArray[np.float64], wanted: NDArray[np.bool_]
) -> dict[int, Clade]:
    ids = draws.clade_ids.ravel()
    order = np.argsort(ids, kind="stable")
    counts = np.bincount(ids)
    ends = np.cumsum(counts)
    leaves = len(draws.taxa)
    clades = {}
    for clade in np.flatnonzero(wanted).tolist():
        places = order[ends[clade] - counts[clade] : ends[clade]]
        ages = np.sort(draws.ages.ravel()[places])
        draw, inner = divmod(int(places[0]), leaves - 1)
        members = _leaves_under(draws.parents[draw], leaves + inner)
        clades[clade] = Clade(
            taxa=tuple(sorted(draws.taxa[leaf] for leaf in members.tolist())),
            probability=float(probability[clade]),
            age=float(np.median(ages)),
            age_interval=_shortest_interval(ages),
        )
    return clades


def _leaves_under(parents: NDArray[np.int32], node: int) -> NDArray[np.intp]:
    # Every node jumps to ever higher ancestors, and stops at `node` or at the root.
    ancestor = parents.copy()
    ancestor[[node, -1]] = node, len(parents) - 1
    for _ in range(len(parents).bit_length()):
        ancestor = ancestor[ancestor]
    return np.flatnonzero(ancestor[: (len(parents) + 1) // 2] == node)


def _shortest_interval(ordered: NDArray[np.float64]) -> tuple[float, float]:
    span = math.ceil(0.95 * len(ordered)) - 1
    start = int(np.argmin(ordered[span:] - ordered[: len(ordered) - span]))
    return float(ordered[start]), float(ordered[start + span])


def nested_parents(taxa: tuple[str, ...], groups: list[tuple[str, ...]]) -> NDArray[np.int64]:
    """Give each of some compatible groups a node. They come smallest first, and all taxa last."""
    leaf_of = {taxon: leaf for leaf, taxon in enumerate(taxa)}
    parents = np.full(len(taxa) + len(groups), -1, dtype=np.int64)
    largest_so_far = np.arange(len(taxa))
    for node, group in enumerate(groups, len(taxa)):
        members = [leaf_of[taxon] for taxon in group]
        parents[largest_so_far[members]] = node
        largest_so_far[members] = node
    return parents


def _tree_of_clades(taxa: tuple[str, ...], clades: list[Clade]) -> Tree:
    """Nest compatible clades, the whole set of taxa among them."""
    clades = sorted(clades, key=lambda clade: (len(clade.taxa), clade.taxa))
    leaves = len(taxa)
    parents = nested_parents(taxa, [clade.taxa for clade in clades])
    # Medians come from different draws, so a rare clade's can exceed its parent's.
    ages = np.array([clade.age for clade in clades], dtype=np.float64)
    for inner in reversed(range(len(clades) - 1)):
        ages[inner] = min(ages[inner], ages[parents[leaves + inner] - leaves])
    support = np.array([1.0] * leaves + [clade.probability for clade in clades])
    return clock_tree(taxa, parents, ages, support=support)
