"""Rooting a tree, or a whole sample of trees, on an outgroup."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from rovebench.phylo.bipartitions import as_members, clade_masks, node_masks
from rovebench.phylo.posterior.sample import Clade, TreeSample
from rovebench.phylo.posterior.summaries import LEAST_PROBABILITY, nested_parents
from rovebench.phylo.tree import Tree


def rooted_on(tree: Tree, outgroup: Collection[str]) -> Tree:
    """Root halfway along the branch that cuts off the most taxa without any of the outgroup.

    By this rule a split that leaves the whole outgroup on one side always becomes the same clade,
    even in a tree that scatters the outgroup. Support is dropped, since it belongs to a rooting.
    """
    node, _ = _root_branch(tree, outgroup)
    if tree.parents[node] == tree.root and (tree.parents == tree.root).sum() == 2:
        return replace(tree, support=None)

    root = len(tree.parents)
    parents = [*tree.parents.tolist(), -1]
    lengths = [0.0] * (root + 1) if tree.lengths is None else [*tree.lengths.tolist(), 0.0]
    lengths[node] /= 2
    turning, parent, length = parents[node], root, lengths[node]
    parents[node] = root
    while turning != -1:
        following = parents[turning], turning, lengths[turning]
        parents[turning], lengths[turning] = parent, length
        turning, parent, length = following
    if parents.count(tree.root) == 1:  # the old root is now only a point on a branch
        child = parents.index(tree.root)
        parents[child], parents[tree.root] = parents[tree.root], -1
        lengths[child] += lengths[tree.root]
    return renumbered(tree.taxa, parents, None if tree.lengths is None else lengths, root=root)


def intruders(tree: Tree, outgroup: Collection[str]) -> tuple[str, ...]:
    """Return the other taxa that `rooted_on` puts on the outgroup's side of the root."""
    _, ingroup = _root_branch(tree, outgroup)
    beside = (taxon for place, taxon in enumerate(sorted(tree.taxa)) if not ingroup >> place & 1)
    return tuple(taxon for taxon in beside if taxon not in outgroup)


def _root_branch(tree: Tree, outgroup: Collection[str]) -> tuple[int, int]:
    """Return the node under the new root's branch, and the far side as bits in name order."""
    places = {taxon: place for place, taxon in enumerate(sorted(tree.taxa))}
    outside = sum(1 << places[taxon] for taxon in set(outgroup))
    *masks, everything = node_masks(tree, places)
    _, side, node = max(
        (side.bit_count(), side, node)
        for node, mask in enumerate(masks)
        for side in (mask, mask ^ everything)
        if not side & outside
    )
    return node, side


def renumbered(
    taxa: tuple[str, ...], parents: Sequence[int], lengths: Sequence[float] | None, *, root: int
) -> Tree:
    """Return the tree under `root`, of nodes that start with the leaves but are in no order."""
    children: dict[int, list[int]] = {}
    for node, parent in enumerate(parents):
        children.setdefault(parent, []).append(node)
    inner = [root]
    for node in inner:
        inner += [child for child in children[node] if child >= len(taxa)]
    order = [*range(len(taxa)), *reversed(inner)]
    number = {node: place for place, node in enumerate(order)} | {-1: -1}
    return Tree(
        taxa,
        np.array([number[parents[node]] for node in order], dtype=np.int64),
        None if lengths is None else np.array(lengths, dtype=np.float64)[order],
    )


def rooted_sample(sample: TreeSample, outgroup: Collection[str]) -> TreeSample:
    """Root every tree, and count the clades anew. Ages belong to the clock's root, and are lost."""
    taxa = tuple(sorted(sample.taxa))
    places = {taxon: place for place, taxon in enumerate(taxa)}
    trees = tuple(rooted_on(tree, outgroup) for tree in sample.trees)
    counts = Counter(mask for tree in trees for mask in clade_masks(tree, places))
    summary_tree = rooted_on(sample.summary_tree, outgroup)
    map_tree = rooted_on(sample.map_tree, outgroup)

    listed = {mask for mask, count in counts.items() if count >= LEAST_PROBABILITY * len(trees)}
    listed.update(clade_masks(summary_tree, places), clade_masks(map_tree, places))
    names = np.array(taxa, dtype=object)
    clades = [
        Clade(tuple(names[as_members([mask], len(taxa))[0] == 1]), counts[mask] / len(trees))
        for mask in listed
    ]
    clades.sort(key=lambda clade: (-clade.probability, clade.taxa))

    def supported(tree: Tree) -> Tree:
        shares = [counts[mask] / len(trees) for mask in clade_masks(tree, places)]
        return replace(tree, support=np.array([1.0] * len(taxa) + shares + [1.0]))

    rooted = replace(
        sample, trees=trees, summary_tree=summary_tree, map_tree=map_tree, clades=tuple(clades)
    )
    if sample.majority_tree is None:  # one tree, with no support
        return rooted
    majority = sorted((clade.taxa for clade in clades if clade.probability > 0.5), key=len)
    parents = nested_parents(sample.taxa, [*majority, sample.taxa])
    return replace(
        rooted,
        summary_tree=supported(summary_tree),
        map_tree=supported(map_tree),
        majority_tree=supported(Tree(sample.taxa, parents)),
    )
