"""The moves that change heights, and with the root's height the rate."""

import math

from numpy.random import Generator

from rovebench.phylo.engines.native.compiled import inlined, kernel
from rovebench.phylo.engines.native.messages import (
    log_likelihood,
    log_prior,
    outside,
    root_of,
    squared_gap,
    stem_of,
    sum_heights,
    update_inside,
    update_outside,
)
from rovebench.phylo.engines.native.state import LEFT, PARENT, RIGHT, Clock, Model, Workspace
from rovebench.phylo.posterior.brownian import LOG_RATE_DEVIATION

MOST_SLICE_STEPS = 200
STRETCH_STEP = 2.5


@kernel
def redraw_heights(
    model: Model, clock: Clock, work: Workspace, power: float, rng: Generator
) -> None:
    """Walk around the tree and redraw each height. Every message is renewed once on the way."""
    links = clock.links
    previous, node = stem_of(clock), root_of(clock)
    while node != stem_of(clock):
        if node < model.leaves:
            following = links[node, PARENT]
        elif previous == links[node, PARENT]:
            update_outside(model, clock, work, node)
            _redraw_height(model, clock, work, node, power, rng)
            if rng.random() < 0.5:  # past moves must not decide which side comes first
                links[node, LEFT], links[node, RIGHT] = links[node, RIGHT], links[node, LEFT]
            following = links[node, LEFT]
        elif previous == links[node, LEFT]:
            following = links[node, RIGHT]
        else:
            update_inside(model, clock, work, node)
            following = links[node, PARENT]
        previous, node = node, following


@inlined
def _redraw_height(
    model: Model, clock: Clock, work: Workspace, node: int, power: float, rng: Generator
) -> None:
    """Slice-sample one height. After three distances, each trial costs no pass over the traits."""
    height, above = clock.height, outside(model, node)
    left, right = clock.links[node, LEFT], clock.links[node, RIGHT]
    for group in range(len(model.group_traits)):
        work.gaps[group, 0] = squared_gap(model, work, group, right, above)
        work.gaps[group, 1] = squared_gap(model, work, group, left, above)
        work.gaps[group, 2] = squared_gap(model, work, group, left, right)
    floor, ceiling = max(height[left], height[right]), height[clock.links[node, PARENT]]
    low, high, present = floor, ceiling, height[node]
    is_root, other_heights = node == root_of(clock), 0.0
    if is_root:
        # The root has no ceiling, but the inverse of its height lies in a bounded interval.
        low, high, present = 0.0, 1 / floor, 1 / present
        other_heights = sum_heights(model, clock) - height[node]

    trial, level = present, 0.0
    for step in range(MOST_SLICE_STEPS):
        spot = 1 / trial if is_root else trial
        density = power * _local_likelihood(model, clock, work, node, spot)
        if is_root:
            density += log_prior(model, spot, other_heights + spot) + 2 * math.log(spot)
        else:
            density -= model.birth_rate * spot / height[root_of(clock)]
        if step == 0:
            level = density - rng.standard_exponential()
        elif density > level and floor < spot < ceiling:
            height[node] = spot
            return
        elif trial < present:
            low = trial
        else:
            high = trial
        trial = low + (high - low) * rng.random()


@inlined
def _local_likelihood(model: Model, clock: Clock, work: Workspace, node: int, spot: float) -> float:
    """Return the log density of the three messages that meet at a node of height `spot`."""
    links, height, gaps = clock.links, clock.height, work.gaps
    total = 0.0
    for group in range(len(model.group_traits)):
        left = work.variance[links[node, LEFT], group] + (spot - height[links[node, LEFT]])
        right = work.variance[links[node, RIGHT], group] + (spot - height[links[node, RIGHT]])
        up = work.variance[outside(model, node), group] + (height[links[node, PARENT]] - spot)
        determinant = left * right + up * (left + right)
        squares = left * gaps[group, 0] + right * gaps[group, 1] + up * gaps[group, 2]
        total += model.group_traits[group] * math.log(determinant) + squares / determinant
    return -total / 2


@kernel
def rescale(model: Model, clock: Clock, work: Workspace, power: float, rng: Generator) -> float:
    """Propose another rate with the same ages, and return the log likelihood that results."""
    height, root = clock.height, root_of(clock)
    before = log_likelihood(model, clock, work)
    precision = power * model.contrasts / 2 + LOG_RATE_DEVIATION**-2
    if model.has_errors and rng.random() < 0.5:
        # Where error explains nearly all, the data leave the rate almost as free as the prior does.
        precision = LOG_RATE_DEVIATION**-2 * (precision * LOG_RATE_DEVIATION**2) ** rng.random()
    step = 4 * (2 * rng.random() - 1) / math.sqrt(precision)
    log_ratio = (model.leaves - 1) * step - log_prior(model, height[root], 0.0)
    factor = math.exp(step)
    for node in range(model.leaves, stem_of(clock)):
        work.heights[node] = height[node]
        height[node] *= factor
    after = log_likelihood(model, clock, work)
    log_ratio += log_prior(model, height[root], 0.0) + power * (after - before)
    if log_ratio > -rng.standard_exponential():
        return after
    for node in range(model.leaves, stem_of(clock)):
        height[node] = work.heights[node]
    return before


@kernel
def stretch(
    model: Model, clock: Clock, work: Workspace, power: float, before: float, rng: Generator
) -> float:
    """Propose to stretch all that is above some node, and return the log likelihood that results.

    In a large tree the prior presses many nodes up under the root, where none can move far alone.
    """
    height, root = clock.height, root_of(clock)
    base = height[model.leaves + int(rng.random() * (model.leaves - 1))]
    above = 0
    for node in range(model.leaves, stem_of(clock)):
        work.heights[node] = height[node]
        above += height[node] > base
    if not above:
        return before
    step = STRETCH_STEP * (2 * rng.random() - 1) / math.sqrt(above)
    log_ratio = above * step - log_prior(model, height[root], sum_heights(model, clock))
    factor = math.exp(step)
    for node in range(model.leaves, stem_of(clock)):
        if height[node] > base:
            height[node] = base + factor * (height[node] - base)
    after = log_likelihood(model, clock, work)
    log_ratio += log_prior(model, height[root], sum_heights(model, clock))
    if log_ratio + power * (after - before) > -rng.standard_exponential():
        return after
    for node in range(model.leaves, stem_of(clock)):
        height[node] = work.heights[node]
    return before
