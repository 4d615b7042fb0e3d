"""Felsenstein's pruning in both directions, and the densities that follow from it.

With the messages from all sides of a place in the tree, a change there is scored without
touching the rest. Row `node` holds the inside message: the leaves under the node, seen from it.
"""

import math

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from rovebench.phylo.constraints import FREE
from rovebench.phylo.engines.native.compiled import inlined, kernel
from rovebench.phylo.engines.native.state import (
    CLADE,
    COUNT,
    LEFT,
    PARENT,
    RIGHT,
    Clock,
    Model,
    Workspace,
)
from rovebench.phylo.posterior.brownian import LOG_RATE_DEVIATION


@inlined
def outside(model: Model, node: int) -> int:
    """Return the row for all leaves not under the node, seen from its parent."""
    return 2 * model.leaves + node


@inlined
def pruned(model: Model, node: int) -> int:
    """Return the row for the node's inside message while a subtree is cut from under it."""
    return 4 * model.leaves + node


@inlined
def stem_of(clock: Clock) -> int:
    return len(clock.height) - 1


@inlined
def root_of(clock: Clock) -> int:
    return clock.links[stem_of(clock), LEFT]


@inlined
def sibling_of(clock: Clock, node: int) -> int:
    parent = clock.links[node, PARENT]
    return clock.links[parent, LEFT] + clock.links[parent, RIGHT] - node


@inlined
def merge(
    model: Model, work: Workspace, row: int, one: int, to_one: float, other: int, to_other: float
) -> None:
    """Combine two messages that arrive along branches of the given lengths."""
    target, first, second = work.mean[row], work.mean[one], work.mean[other]
    for group in range(len(model.group_traits)):
        first_variance = work.variance[one, group] + to_one
        second_variance = work.variance[other, group] + to_other
        weight = second_variance / (first_variance + second_variance)
        work.variance[row, group] = first_variance * weight
        share = work.mean.dtype.type(weight)
        for column in range(model.group_edges[group], model.group_edges[group + 1]):
            target[column] = second[column] + share * (first[column] - second[column])


@inlined
def squared_gap(model: Model, work: Workspace, group: int, one: int, other: int) -> float:
    first, second = work.mean[one], work.mean[other]
    total = work.mean.dtype.type(0)
    for column in range(model.group_edges[group], model.group_edges[group + 1]):
        difference = first[column] - second[column]
        total += difference * difference
    return float(total)


@inlined
def update_inside(model: Model, clock: Clock, work: Workspace, node: int) -> None:
    left, right, height = clock.links[node, LEFT], clock.links[node, RIGHT], clock.height
    merge(model, work, node, left, height[node] - height[left], right, height[node] - height[right])
    if len(model.constraint):
        lineages = work.lineages
        clade = max(lineages[left, CLADE], lineages[right, CLADE])
        count = lineages[left, COUNT] + lineages[right, COUNT]
        if clade != FREE and count == model.constraint[clade, COUNT]:
            clade = model.constraint[clade, CLADE]
        lineages[node, CLADE], lineages[node, COUNT] = clade, count


@inlined
def may_join(model: Model, work: Workspace, one: int, other: int) -> bool:
    """Say whether the constraint lets two subtrees be sisters."""
    if not len(model.constraint):
        return True
    first, second = work.lineages[one, CLADE], work.lineages[other, CLADE]
    return first == second or min(first, second) == FREE


@inlined
def update_outside(model: Model, clock: Clock, work: Workspace, node: int) -> None:
    """Needs the outside message of the node's parent, and the inside message of its sibling."""
    parent, row, height = clock.links[node, PARENT], outside(model, node), clock.height
    if parent == stem_of(clock):
        # Whatever the mean, the endless branch from the stem leaves it no weight.
        for group in range(len(model.group_traits)):
            work.variance[row, group] = 0.0
        return
    sibling = sibling_of(clock, node)
    above = height[clock.links[parent, PARENT]] - height[parent]
    beside = height[parent] - height[sibling]
    merge(model, work, row, outside(model, parent), above, sibling, beside)


@kernel
def list_inner_nodes(model: Model, clock: Clock, work: Workspace) -> None:
    """Fill `work.nodes` with the inner nodes, parents first."""
    work.nodes[0] = root_of(clock)
    count = 1
    for place in range(model.leaves - 1):
        for side in range(LEFT, RIGHT + 1):
            child = clock.links[work.nodes[place], side]
            if child >= model.leaves:
                work.nodes[count] = child
                count += 1


@kernel
def log_likelihood(model: Model, clock: Clock, work: Workspace) -> float:
    """Renew all inside messages, and return the log likelihood up to a constant."""
    list_inner_nodes(model, clock, work)
    total, height = 0.0, clock.height
    for place in range(model.leaves - 2, -1, -1):
        node = work.nodes[place]
        left, right = clock.links[node, LEFT], clock.links[node, RIGHT]
        path = (height[node] - height[left]) + (height[node] - height[right])
        for group in range(len(model.group_traits)):
            variance = work.variance[left, group] + work.variance[right, group] + path
            total += model.group_traits[group] * math.log(variance)
            total += squared_gap(model, work, group, left, right) / variance
        update_inside(model, clock, work, node)
    return -total / 2


@inlined
def log_prior(model: Model, root_height: float, height_sum: float) -> float:
    """Return the prior density of all heights, with the Jacobian from ages and log rate."""
    log_root = math.log(root_height)
    rate = (log_root + model.log_unit) / LOG_RATE_DEVIATION
    yule = -model.birth_rate * height_sum / root_height
    return yule - rate * rate / 2 - (model.leaves - 1) * log_root


@inlined
def sum_heights(model: Model, clock: Clock) -> float:
    total = 0.0
    for node in range(model.leaves, stem_of(clock)):
        total += clock.height[node]
    return total


@inlined
def shuffle(items: NDArray[np.int64], count: int, rng: Generator) -> None:
    """Put the first items in a random order, since node numbers must not steer the moves."""
    for place in range(1, count):
        other = int(rng.random() * (place + 1))
        items[place], items[other] = items[other], items[place]
