"""Trade parts between two trees that sample different powers of the likelihood.

The clades that both trees have cut them into matching pieces. A heated tree crosses between rival
arrangements of a piece easily; trading that piece alone hands the result to the colder tree, even
where the trees are too large to be traded whole. A trade leaves the shared clades as they were,
so it is its own reverse. Each node keeps its clade and its children's, so a constraint holds.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from rovebench.phylo.engines.native.compiled import inlined, kernel
from rovebench.phylo.engines.native.messages import (
    list_inner_nodes,
    log_likelihood,
    log_prior,
    root_of,
    shuffle,
    sum_heights,
)
from rovebench.phylo.engines.native.state import LEFT, PARENT, RIGHT, Clock, Model, Workspace

# Each trade scores both trees in full, so their number must not grow with the tree.
MOST_TRADES = 48


class Matching(NamedTuple):
    """Scratch space. Row 0 is for the colder tree and row 1 for the hotter."""

    twin: NDArray[np.int64]  # the node of the other tree with the same clade, or -1
    size: NDArray[np.int64]
    piece: NDArray[np.int64]
    place: NDArray[np.int64]  # of a node in `piece`
    tops: NDArray[np.int64]  # the colder tree's nodes at the top of a piece


def new_matching(leaves: int) -> Matching:
    twin, size, piece, place = np.zeros((4, 2, 2 * leaves), dtype=np.int64)
    return Matching(twin, size, piece, place, np.zeros(leaves, dtype=np.int64))


@kernel
def trade_pieces(
    model: Model,
    cold: Clock,
    hot: Clock,
    work: Workspace,
    match: Matching,
    powers: tuple[float, float],
    likelihoods: tuple[float, float],
    rng: Generator,
) -> tuple[float, float]:
    """Try to trade the pieces in which the trees differ. Return their new log likelihoods."""
    count = _find_pieces(model, cold, hot, work, match)
    shuffle(match.tops, count, rng)
    for trade in range(min(count, MOST_TRADES)):
        priors = _tree_prior(model, cold) + _tree_prior(model, hot)
        if _trade(cold, hot, match, match.tops[trade]):
            proposed = log_likelihood(model, cold, work), log_likelihood(model, hot, work)
            log_ratio = _tree_prior(model, cold) + _tree_prior(model, hot) - priors
            log_ratio += powers[0] * (proposed[0] - likelihoods[0])
            log_ratio += powers[1] * (proposed[1] - likelihoods[1])
            if log_ratio > -rng.standard_exponential():
                likelihoods = proposed
                continue
        _trade(cold, hot, match, match.tops[trade])
    return likelihoods


@inlined
def _tree_prior(model: Model, clock: Clock) -> float:
    return log_prior(model, clock.height[root_of(clock)], sum_heights(model, clock))


@inlined
def _find_pieces(model: Model, cold: Clock, hot: Clock, work: Workspace, match: Matching) -> int:
    """Fill `twin` and `tops`, and return the number of pieces that have several nodes."""
    twin, size, cover = match.twin, match.size, match.place[0]
    for node in range(2 * model.leaves):
        twin[0, node] = twin[1, node] = cover[node] = node if node < model.leaves else -1
        size[0, node] = size[1, node] = 1
    for row in range(1, -1, -1):
        clock = hot if row else cold
        list_inner_nodes(model, clock, work)
        for place in range(model.leaves - 2, -1, -1):
            node = work.nodes[place]
            left, right = clock.links[node, LEFT], clock.links[node, RIGHT]
            size[row, node] = size[row, left] + size[row, right]

    count = 0
    for place in range(model.leaves - 2, -1, -1):
        node = work.nodes[place]
        left, right = cold.links[node, LEFT], cold.links[node, RIGHT]
        # The smallest clade of the hot tree that covers this one is its twin if it is no larger.
        one, other = cover[left], cover[right]
        while one != other:
            if size[1, one] > size[1, other]:
                one, other = other, one
            one = hot.links[one, PARENT]
        cover[node] = one
        if size[1, one] == size[0, node]:
            twin[0, node], twin[1, one] = one, node
            if twin[0, left] < 0 or twin[0, right] < 0:
                match.tops[count] = node
                count += 1
    return count


@kernel
def _trade(cold: Clock, hot: Clock, match: Matching, top: int) -> bool:
    """Exchange the piece under `top`, and say whether all nodes are still below their parents."""
    twin, piece = match.twin, match.piece
    count = 1
    for row in range(2):
        links = hot.links if row else cold.links
        piece[row, 0], count, place = twin[0, top] if row else top, 1, 0
        while place < count:
            for side in range(LEFT, RIGHT + 1):
                child = links[piece[row, place], side]
                if twin[row, child] < 0:
                    piece[row, count], match.place[row, child] = child, count
                    count += 1
            place += 1

    for place in range(count):
        one, other = piece[0, place], piece[1, place]
        cold.height[one], hot.height[other] = hot.height[other], cold.height[one]
        for side in range(LEFT, RIGHT + 1):
            for_cold = _counterpart(match, 1, hot.links[other, side])
            for_hot = _counterpart(match, 0, cold.links[one, side])
            cold.links[one, side], cold.links[for_cold, PARENT] = for_cold, one
            hot.links[other, side], hot.links[for_hot, PARENT] = for_hot, other

    for place in range(count):
        if not (_in_order(cold, piece[0, place]) and _in_order(hot, piece[1, place])):
            return False
    return True


@inlined
def _counterpart(match: Matching, row: int, node: int) -> int:
    twin = match.twin[row, node]
    return twin if twin >= 0 else match.piece[1 - row, match.place[row, node]]


@inlined
def _in_order(clock: Clock, node: int) -> bool:
    height, links = clock.height, clock.links
    floor = max(height[links[node, LEFT]], height[links[node, RIGHT]])
    return floor < height[node] < height[links[node, PARENT]]
