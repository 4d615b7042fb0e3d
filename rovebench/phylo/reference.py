"""Which leaf of the reference tree each species is scored as."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from rovebench.errors import listing
from rovebench.names import genus_lookup, match_names, spelling_key
from rovebench.phylo.bipartitions import split_masks
from rovebench.phylo.tree import Tree
from rovebench.protocols import Protocol

MIN_SCORED_LEAVES = 4  # fewer leaves have only one unrooted tree


@dataclass(frozen=True, eq=False)
class ReferenceMatch:
    leaf_of: dict[str, str]  # each species that is in the reference, and its leaf in `tree`
    tree: Tree | None  # the reference on those leaves; None if there are none
    left_out: tuple[str, ...]  # the species that are not in the reference

    @property
    def problem(self) -> str | None:
        """Say why no tree can be scored against this reference, if that is so."""
        leaves = () if self.tree is None else self.tree.taxa
        if self.tree is None or len(leaves) < MIN_SCORED_LEAVES:
            named = f" ({listing(leaves)})" if leaves else ""
            return (
                f"the species fall on {len(leaves)} of the reference's leaves{named}, "
                f"and a tree needs at least {MIN_SCORED_LEAVES} to be scored"
            )
        if not split_masks(self.tree):
            return f"the reference leaves all relationships among these {len(leaves)} leaves open"
        return None


def match_reference(
    reference: Tree,
    species: Iterable[str],
    *,
    protocol: Protocol,
    genera: Mapping[str, str] | None = None,
) -> ReferenceMatch:
    """Place each species on its own leaf of the reference, or else on its genus's.

    Give the whole reference: its rank is judged before pruning, so that all splits share it.
    `genera` maps species to genera. The genus of any other species is its name's first word.
    """
    genus = genus_lookup(genera, as_written=reference.as_written)
    names = sorted(set(species))
    own_leaf = match_names(names, reference.taxa, as_written=reference.as_written)
    genus_leaf = match_names(map(genus, names), reference.taxa, as_written=reference.as_written)
    placed = {name: own_leaf.get(name) or genus_leaf.get(genus(name)) for name in names}
    place_of = {name: place for name, place in placed.items() if place}
    left_out = tuple(name for name in names if name not in place_of)
    if not place_of:
        return ReferenceMatch({}, None, left_out)

    by_rank = protocol.leaves == "reference_rank"
    all_genera = by_rank and _stops_at_genera(reference, genus)
    spelling: dict[str, str] = {}
    leaf_of = {}
    stand_ins: dict[str, str] = {}
    for name, place in place_of.items():
        leaf = name
        if by_rank and name not in own_leaf:
            leaf = place
        elif all_genera:
            leaf = genus(name)
        leaf_of[name] = spelling.setdefault(spelling_key(leaf), leaf)
        stand_ins.setdefault(leaf_of[name], place)
    return ReferenceMatch(leaf_of, _with_leaves(reference, stand_ins), left_out)


def _stops_at_genera(reference: Tree, genus: Callable[[str], str]) -> bool:
    """Tell whether the leaves are species, but those of each genus just form a polytomy."""
    keys = [spelling_key(genus(taxon)) for taxon in reference.taxa]
    sizes = Counter(keys)
    attachments = set(zip(keys, reference.parents.tolist(), strict=False))
    # Two sister species are as resolved as they can be, so it takes a genus of three to tell.
    return len(attachments) == len(sizes) >= MIN_SCORED_LEAVES and max(sizes.values()) >= 3


def _with_leaves(reference: Tree, stand_ins: Mapping[str, str]) -> Tree:
    """Put each new leaf in place of its stand-in. Several that share one form a polytomy."""
    sharing = defaultdict(list)
    for leaf, stand_in in stand_ins.items():
        sharing[stand_in].append(leaf)
    pruned = reference.pruned(sharing)
    groups = [sharing[taxon] for taxon in pruned.taxa]
    if len(groups) == len(stand_ins):
        return pruned.renamed({stand_in: leaf for leaf, stand_in in stand_ins.items()})

    # An old leaf becomes its one new leaf, or else an inner node above its several.
    taxa = tuple(leaf for group in groups for leaf in group)
    inner_numbers = itertools.count(len(taxa))
    starts = np.cumsum([0, *map(len, groups)])
    numbers = np.array(
        [
            starts[node] if node < len(groups) and len(groups[node]) == 1 else next(inner_numbers)
            for node in range(len(pruned.parents))
        ]
    )
    parents = np.empty(next(inner_numbers), dtype=np.int64)
    parents[: len(taxa)] = np.repeat(numbers[: len(groups)], np.diff(starts))
    parents[numbers] = numbers[pruned.parents]
    parents[-1] = -1
    return Tree(taxa, parents)
