"""Where the nodes of one tree go, and the labels beside them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rovebench.phylo.tree import Tree
from rovebench.report.figures.untangling import node_rows

Box = tuple[float, float, float, float]  # left, top, right, bottom


@dataclass(frozen=True, eq=False)
class Layout:
    tree: Tree
    x: NDArray[np.float64]  # of each node
    y: NDArray[np.float64]
    unit: float | None  # the width of a branch of length 1; None if lengths are not drawn

    def lines(self) -> list[Box]:
        """Return each branch, and the bar that joins each node's children."""
        x, y, parents = self.x, self.y, self.tree.parents
        lines = [(x[parents[node]], y[node], x[node], y[node]) for node in range(self.tree.root)]
        for node, children in enumerate(self.tree.children()):
            if children:
                lines.append((x[node], y[children].min(), x[node], y[children].max()))
        return lines

    def steps(self) -> list[str]:
        return ["M{:.1f} {:.1f}L{:.1f} {:.1f}".format(*line) for line in self.lines()]


def lay_out(tree: Tree, *, left: float, top: float, width: float, row: float) -> Layout:
    """Give each leaf a row, with the larger clades on top, and the root at the left."""
    children = tree.children()
    sizes = np.ones(len(children), dtype=np.int64)
    for node in range(len(tree.taxa), len(children)):
        sizes[node] = sizes[children[node]].sum()
    first_row, depth = np.zeros(len(children)), np.zeros(len(children))
    lengths = np.zeros(len(children)) if tree.lengths is None else np.maximum(tree.lengths, 0)
    for node in range(tree.root, len(tree.taxa) - 1, -1):
        free = first_row[node]
        for child in sorted(children[node], key=lambda child: -sizes[child]):
            first_row[child], depth[child] = free, depth[node] + lengths[child]
            free += sizes[child]
    y = top + row * (node_rows(tree, first_row) + 0.5)
    if 0 < depth.max() < np.inf:
        return Layout(tree, left + width * (depth / depth.max()), y, width / depth.max())
    levels = tree.levels()
    return Layout(tree, left + width * (1 - levels / max(levels[-1], 1)), y, None)


class Crowd:
    """What is drawn so far, so that a label can go where it covers least."""

    def __init__(self, boxes: Sequence[Box], room: int) -> None:
        self._count = len(boxes)
        self._boxes = np.zeros((4, len(boxes) + room))
        self._boxes[:, : len(boxes)] = np.reshape(boxes, (-1, 4)).T

    def covered(self, box: Box) -> float:
        left, top, right, bottom = self._boxes[:, : self._count]
        near = (top < box[3]) & (bottom > box[1])
        across = np.minimum(right[near], box[2]) - np.maximum(left[near], box[0])
        down = np.minimum(bottom[near], box[3]) - np.maximum(top[near], box[1])
        return float(np.maximum(across, 0) @ down)

    def add(self, box: Box) -> None:
        self._boxes[:, self._count] = box
        self._count += 1
