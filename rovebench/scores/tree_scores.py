"""The scores by which trees are ranked, against one reference. See docs/scores.md."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rovebench.phylo.bipartitions import Reference
from rovebench.phylo.tree import Tree
from rovebench.scores import chance
from rovebench.scores.tree_distances import align, align_paper


class TreeScorer:
    """Scores trees that have exactly the reference's leaves."""

    def __init__(self, reference: Tree, *, random_trees: int = chance.RANDOM_TREES) -> None:
        self.known = Reference.of(reference)
        self._draws = random_trees

    @cached_property
    def random_trees(self) -> list[Tree]:
        return chance.random_trees(self.known.tree.taxa, count=self._draws)

    def scores(self, trees: Sequence[Tree]) -> dict[str, float]:
        """Return the means over the trees. Against a star, there is no `relative_align`."""
        return self.means(self.each(trees))

    def each(self, trees: Sequence[Tree]) -> dict[str, NDArray[np.float64]]:
        return {"align": align(self.known, trees), "align_paper": align_paper(self.known, trees)}

    def means(self, each: Mapping[str, NDArray[np.float64]]) -> dict[str, float]:
        return self.with_relative({name: float(scores.mean()) for name, scores in each.items()})

    def with_relative(self, figures: dict[str, float]) -> dict[str, float]:
        """Add the figure for `align` in units of its level by chance."""
        if not len(self.known.splits):
            return figures
        return figures | {"relative_align": figures["align"] / self._by_chance(align)}

    def scores_by_chance(self) -> dict[str, float]:
        levels = {"align": self._by_chance(align), "align_paper": self._by_chance(align_paper)}
        return self.with_relative(levels)

    def _by_chance(self, score: chance.TreeScore) -> float:
        return chance.level(score, self.known.tree, count=self._draws)
