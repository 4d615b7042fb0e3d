"""The one rule by which a clade counts as recovered. See docs/scores.md.

A clade is judged as an unrooted split of the species that the reference holds.
"""

import itertools
import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from rovebench.phylo.bipartitions import Reference, node_masks, split_masks
from rovebench.phylo.reference import ReferenceMatch, match_reference
from rovebench.phylo.tree import Tree
from rovebench.protocols import PAPER_2022


class Verdict(StrEnum):
    RECOVERED = "recovered"  # the reference has this split
    CONTRADICTED = "contradicted"  # no resolution of the reference has it
    UNDECIDED = "undecided"  # it resolves a polytomy of the reference
    TRIVIAL = "trivial"  # a side holds fewer than two of the reference's leaves


@dataclass(frozen=True, eq=False)
class Verdicts:
    of_nodes: list[Verdict]  # for every node of the tree, leaves and root included
    # The smallest clade of each split. The root's two children make one split, and so do clades
    # that differ only by species that the reference lacks.
    distinct: list[int]

    def nodes(self, *verdicts: Verdict) -> list[int]:
        """Return one node for each split that has one of these verdicts."""
        return [node for node in self.distinct if self.of_nodes[node] in verdicts]

    def count(self, *verdicts: Verdict) -> int:
        return len(self.nodes(*verdicts))


def place_species(
    reference: Tree, species: Iterable[str], genera: Mapping[str, str] | None = None
) -> ReferenceMatch:
    """Give the reference these species as leaves, in a polytomy where it has only their genus."""
    return match_reference(reference, species, protocol=PAPER_2022, genera=genera)


class CladeJudge:
    """Judges trees that have all of a reference's leaves, named alike, and perhaps others."""

    def __init__(self, reference: Tree) -> None:
        known = Reference.of(reference)
        self._places = known.places
        self._splits = set(split_masks(reference, known.places))
        self.reference_clades = len(self._splits)
        # A gap lies before each place and after the last. Its depth is the splits that span it.
        self._depths = np.zeros(len(known.places) + 1, dtype=np.int64)
        for start, stop in known.splits.tolist():
            self._depths[start + 1 : stop] += 1
        at_depth = [0] * (self._depths.max() + 1)
        for gap, depth in enumerate(self._depths.tolist()):
            at_depth[depth] |= 1 << gap
        self._gaps_to_depth = list(itertools.accumulate(at_depth, operator.or_))

    def judge(self, tree: Tree) -> Verdicts:
        everything = (1 << len(self._places)) - 1
        masks = node_masks(tree, self._places)
        sides = [mask ^ everything if mask & 1 else mask for mask in masks]
        by_size = sorted(range(len(masks)), key=lambda node: masks[node].bit_count())
        smallest = {sides[node]: node for node in reversed(by_size)}
        return Verdicts([self._verdict(side) for side in sides], sorted(smallest.values()))

    def _verdict(self, side: int) -> Verdict:
        if not 2 <= side.bit_count() <= len(self._places) - 2:
            return Verdict.TRIVIAL
        if side in self._splits:
            return Verdict.RECOVERED
        # It fits if it cuts into no clade below the one that holds it whole.
        depth = self._depths[(side & -side).bit_length() : side.bit_length()].min()
        cuts = side ^ side << 1
        return Verdict.CONTRADICTED if cuts & ~self._gaps_to_depth[depth] else Verdict.UNDECIDED
