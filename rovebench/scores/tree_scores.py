"""The scores by which trees are ranked, against one reference. See docs/scores.md."""

from collections.abc import Sequence
from functools import cached_property

from rovebench.phylo.bipartitions import Reference
from rovebench.phylo.tree import Tree
from rovebench.scores import chance
from rovebench.scores.tree_distances import align, align_paper


class TreeScorer:
    """Scores trees that have exactly the reference's leaves."""

    def __init__(self, reference: Tree, *, random_trees: int = chance.RANDOM_TREES) -> None:
        self.known = Reference.of(reference)
        self.random_trees = chance.random_trees(reference.taxa, count=random_trees)

    def scores(self, trees: Sequence[Tree]) -> dict[str, float]:
        """Return the means over the trees. Against a star, there is no `relative_align`."""
        cost = float(align(self.known, trees).mean())
        scores = {"align": cost, "align_paper": float(align_paper(self.known, trees).mean())}
        if len(self.known.splits):
            scores["relative_align"] = cost / self._align_by_chance
        return scores

    def scores_by_chance(self) -> dict[str, float]:
        return self.scores(self.random_trees)

    @cached_property
    def _align_by_chance(self) -> float:
        return float(align(self.known, self.random_trees).mean())
