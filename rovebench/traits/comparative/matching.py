"""Where each tip of the data lies on a user's tree, and what must be said of that tree."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from rovebench.errors import InputError, listing
from rovebench.names import match_names, near_matches
from rovebench.phylo.tree import Tree
from rovebench.traits.comparative.brownian import shared_paths, squared_distances
from rovebench.traits.groups import first_rows, group_rows
from rovebench.traits.tips import Tips

LEAST_LEAVES = 4
_ONE_POINT = 1e-6  # of the longest path; programs write such lengths for zero
_DATED = 0.01  # the share by which the leaves' depths may differ, through rounding
_MOST_COMPARISONS = 50_000  # of names, in the search for misspellings


@dataclass(frozen=True, eq=False)
class TipsOnTree:
    tree: Tree  # with lengths, and one leaf for each point that has data
    tips: tuple[str, ...]
    leaves: NDArray[np.intp]  # of each tip; several may share one
    has_lengths: bool  # or else they are Grafen's
    left_out: tuple[str, ...]  # tips that the tree lacks
    unused_leaves: tuple[str, ...]
    notes: tuple[str, ...]

    @classmethod
    def of(cls, given: Tree, tips: Tips, genera: Mapping[str, str] | None) -> Self:
        stand_ins = tips.stand_ins(given, genera)
        own, shared = (match_names(names, given.taxa) for names in (stand_ins, stand_ins.values()))
        leaf_of = {
            tip: leaf
            for tip, name in stand_ins.items()
            if (leaf := own.get(tip) or shared.get(name))
        }
        used = set(leaf_of.values())
        if len(used) < LEAST_LEAVES:
            raise InputError(
                f"The species fall on {len(used)} of its leaves, and {LEAST_LEAVES} are needed. "
                f"The species are {listing(tips.species, 5)}; the leaves are "
                f"{listing(given.taxa, 5)}. Match the names, or give another tree."
            )
        tree = given.pruned(used)
        if tree.lengths is not None and (tree.lengths < 0).any():
            raise InputError(
                f"It has branches of negative length, down to {tree.lengths.min():g}, as neighbour "
                "joining may give. Set them to 0, or give a dated tree."
            )
        has_lengths = tree.lengths is not None and bool(tree.lengths.any())
        tree = tree if has_lengths else _with_grafens_lengths(tree)
        paths = squared_distances(shared_paths(tree)[: len(tree.taxa)])
        count, points = connected_components(paths <= _ONE_POINT * paths.max())
        if count < LEAST_LEAVES:
            raise InputError(
                f"Branches of length 0 put the species at only {count} points, and {LEAST_LEAVES} "
                "are needed. Give a dated tree, or one with no lengths."
            )
        standing = [tree.taxa[leaf] for leaf in first_rows(points)]
        apart = tree.pruned(standing)
        number = {taxon: leaf for leaf, taxon in enumerate(apart.taxa)}
        place = {t: number[standing[point]] for t, point in zip(tree.taxa, points, strict=True)}
        left_out = tuple(tip for tip in tips.species if tip not in leaf_of)
        unused = tuple(sorted(set(given.taxa) - used))
        notes = [
            *_about_missing(left_out, unused),
            *_about_shared(tree, points, leaf_of, tips),
            *_about_shape(given, apart, has_lengths),
        ]
        leaves = np.array([place[leaf] for leaf in leaf_of.values()])
        return cls(apart, tuple(leaf_of), leaves, has_lengths, left_out, unused, tuple(notes))


def _with_grafens_lengths(tree: Tree) -> Tree:
    heights = (tree.membership().sum(axis=1) - 1) / (len(tree.taxa) - 1)
    return replace(tree, lengths=heights[tree.parents] - heights)


def _about_missing(left_out: tuple[str, ...], unused: tuple[str, ...]) -> Iterator[str]:
    if left_out:
        yield f"Not in the tree, so left out ({len(left_out)}): {listing(left_out, 10)}."
    if unused:
        yield f"Leaves without data are pruned ({len(unused)}): {listing(unused, 10)}."
    if len(left_out) * len(unused) <= _MOST_COMPARISONS:
        pairs = [f"{tip} and {near[0]}" for tip in left_out if (near := near_matches(tip, unused))]
        if pairs:
            yield f"If these are one species, spell them alike: {listing(pairs, 10)}."


def _about_shared(
    tree: Tree, points: NDArray[np.intp], leaf_of: Mapping[str, str], tips: Tips
) -> Iterator[str]:
    how = "They are averaged for K-mult and the rates, and not tested against each other"
    species = Counter(leaf for leaf, _ in {(at, tips.species[tip]) for tip, at in leaf_of.items()})
    if genera := sorted(leaf for leaf, count in species.items() if count > 1):
        yield f"Several species share a genus's leaf. {how}: {listing(genera, 10)}."
    groups = [
        " and ".join(tree.taxa[i] for i in rows) for rows in group_rows(points) if rows[1:].size
    ]
    if groups:
        yield f"Some leaves have no length between them. {how}: {listing(groups, 10)}."


def _about_shape(given: Tree, tree: Tree, has_lengths: bool) -> Iterator[str]:
    depths = shared_paths(tree).diagonal()
    if not has_lengths:
        yield (
            "The tree lacks branch lengths, so Grafen's are used: a clade's age is in step with "
            "its number of leaves. K-mult and the pairs are rough, and there are no rates."
        )
    elif np.ptp(depths) > _DATED * depths.max():
        yield (
            f"The tree is not ultrametric: its leaves lie from {depths.min():.3g} to "
            f"{depths.max():.3g} from the root. Its lengths are used as they are, so rates are "
            "for a unit of length, which may not be time."
        )
    if tree.root == len(tree.taxa):
        yield "The tree groups none of these species, so it can show no signal of descent."
    elif len(given.children()[-1]) == 3:
        yield (
            "The tree has three branches at its root, as an unrooted tree has, and is taken as "
            "rooted there. K-mult and the clades depend on the root."
        )
