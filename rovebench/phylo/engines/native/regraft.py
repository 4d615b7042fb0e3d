"""The move that changes the topology: cut a subtree off, and choose among many new places.

Each branch of the remaining tree gets a candidate height and a score: the posterior of attaching
there over the density of that candidate. A level is drawn below the present score, and the search
floods outwards over the branches that score above it. The flooded region is the same from each of
its branches, so a weighted choice among them leaves the posterior unchanged. The flood stops
at any node beyond which the subtree would break a constraint, and that too is alike from all sides.
"""

import math

from numpy.random import Generator

from rovebench.phylo.engines.native.compiled import inlined, kernel
from rovebench.phylo.engines.native.messages import (
    log_prior,
    may_join,
    merge,
    outside,
    pruned,
    root_of,
    sibling_of,
    squared_gap,
    stem_of,
    update_inside,
    update_outside,
)
from rovebench.phylo.engines.native.state import (
    LEFT,
    PARENT,
    RIGHT,
    UNKNOWN,
    Clock,
    Model,
    Workspace,
)

# The mean distance of the level below the present score: how deep a valley the search crosses.
# Most searches are shallow, which is cheap and mixes fastest within one mode.
NEAR_REACH, FAR_REACH, FAR_SHARE = 3.0, 15.0, 0.1
# A wider search is given up, which bounds the cost of a move on a large tree.
MOST_BRANCHES = 512


@kernel
def regraft(
    model: Model,
    clock: Clock,
    work: Workspace,
    subtree: int,
    power: float,
    height_sum: float,
    rng: Generator,
) -> float:
    """Move a subtree with its parent, the joint. Return the new sum of all heights."""
    links, height, stem = clock.links, clock.height, stem_of(clock)
    joint, home = links[subtree, PARENT], sibling_of(clock, subtree)
    _replace_child(clock, links[joint, PARENT], joint, home)
    height_sum -= height[joint]

    depth, node = 0, home
    while node != stem:
        work.nodes[depth] = node
        depth, node = depth + 1, links[node, PARENT]
    for place in range(depth - 1, -1, -1):
        update_outside(model, clock, work, work.nodes[place])

    reach = FAR_REACH if rng.random() < FAR_SHARE else NEAR_REACH
    count = _flood(model, clock, work, subtree, home, power, height_sum, reach, rng)
    choice = _choose(work, count, reach, rng)
    target = work.nodes[choice] % (2 * model.leaves)
    old_parent = links[home, PARENT]
    _replace_child(clock, links[target, PARENT], target, joint)
    links[joint, LEFT], links[joint, RIGHT], links[target, PARENT] = subtree, target, joint
    if choice > 0:
        height[joint] = work.heights[choice]
        # Renew the two paths to the root, always the lower node first, until they are one.
        one, other = joint, old_parent
        while one != stem or other != stem:
            if height[other] < height[one]:
                one, other = other, one
            update_inside(model, clock, work, one)
            if one == other:
                other = stem
            one = links[one, PARENT]
    return height_sum + height[joint]


@inlined
def _replace_child(clock: Clock, parent: int, old: int, new: int) -> None:
    clock.links[parent, LEFT if clock.links[parent, LEFT] == old else RIGHT] = new
    clock.links[new, PARENT] = parent


@inlined
def _flood(
    model: Model,
    clock: Clock,
    work: Workspace,
    subtree: int,
    home: int,
    power: float,
    height_sum: float,
    reach: float,
    rng: Generator,
) -> int:
    """List the region's branches, each as the row of the message from below it. Home is first."""
    links, height, queue = clock.links, clock.height, work.nodes
    root = root_of(clock)
    # A lone leaf has no height, but then the only branch is the one above the root.
    prior_below_root = log_prior(model, height[root], height_sum) if root >= model.leaves else 0.0
    level = 0.0
    queue[0], queued, place, kept = home, 1, 0, 0
    while place < queued:
        if kept == MOST_BRANCHES:
            return 1
        below = queue[place]
        climbing = below >= pruned(model, 0)
        node = below - pruned(model, 0) if climbing else below
        at_home = place == 0
        place += 1

        spot, density = _candidate(model, clock, work, subtree, node, below, power, at_home, rng)
        score = power * _attachment(model, clock, work, subtree, node, below, spot)
        score -= math.log(density)
        if node == root:
            score += log_prior(model, spot, height_sum + spot)
        else:
            score += prior_below_root - model.birth_rate * spot / height[root]
        parent = links[node, PARENT]
        if at_home:
            level = score - reach * rng.standard_exponential()
        elif not (score > level and max(height[node], height[subtree]) < spot < height[parent]):
            continue
        queue[kept], work.scores[kept], work.heights[kept] = below, score, spot
        kept += 1

        sibling = sibling_of(clock, node)
        if (at_home or climbing) and node != root and may_join(model, work, subtree, sibling):
            rise, beside = height[parent] - height[node], height[parent] - height[sibling]
            above = height[links[parent, PARENT]] - height[parent]
            merge(model, work, pruned(model, parent), below, rise, sibling, beside)
            merge(model, work, outside(model, sibling), outside(model, parent), above, below, rise)
            queue[queued], queue[queued + 1] = pruned(model, parent), sibling
            queued += 2
        if (
            not climbing
            and height[node] > height[subtree]
            and may_join(model, work, subtree, links[node, LEFT])
            and may_join(model, work, subtree, links[node, RIGHT])
        ):
            for side in range(LEFT, RIGHT + 1):
                update_outside(model, clock, work, links[node, side])
                queue[queued] = links[node, side]
                queued += 1
    return kept


@inlined
def _candidate(
    model: Model,
    clock: Clock,
    work: Workspace,
    subtree: int,
    node: int,
    below: int,
    power: float,
    at_home: bool,
    rng: Generator,
) -> tuple[float, float]:
    """Return a height on the branch above `node`, and its density. At home it is the present one.

    Heights follow Student's t with 2 degrees of freedom, which needs only square roots, around
    the height that the distance between the two subtrees suggests.
    """
    height = clock.height
    low, high = max(height[node], height[subtree]), height[clock.links[node, PARENT]]
    traits = distance = variance = 0.0
    for group in range(len(model.group_traits)):
        both = work.variance[subtree, group] + work.variance[below, group]
        if both < UNKNOWN * 1e-6:
            traits += model.group_traits[group]
            variance += model.group_traits[group] * both
            distance += squared_gap(model, work, group, subtree, below)
    centre, width = low, low if high == UNKNOWN else high
    if traits > 0:
        centre = ((distance - variance) / traits + height[node] + height[subtree]) / 2
        centre = min(max(centre, low), high)
        path = variance / traits + (centre - height[node]) + (centre - height[subtree])
        width = path / math.sqrt(2 * power * traits)

    start, end = (low - centre) / width, (high - centre) / width
    start, end = start / math.sqrt(2 + start * start), end / math.sqrt(2 + end * end)
    if at_home:
        spot = height[clock.links[subtree, PARENT]]
    else:
        share = start + (end - start) * rng.random()
        spot = centre + width * share * math.sqrt(2 / (1 - share * share))
    tail = 2 + ((spot - centre) / width) ** 2
    return spot, 2 / (tail * math.sqrt(tail) * width * (end - start))


@inlined
def _attachment(
    model: Model, clock: Clock, work: Workspace, subtree: int, node: int, below: int, spot: float
) -> float:
    """Return the log density of the subtree's message, given the rest, if it joins at `spot`."""
    height, above = clock.height, outside(model, node)
    moved, lower, upper = work.mean[subtree], work.mean[below], work.mean[above]
    total = 0.0
    for group in range(len(model.group_traits)):
        down = work.variance[below, group] + (spot - height[node])
        up = work.variance[above, group] + (height[clock.links[node, PARENT]] - spot)
        weight = down / (down + up)
        variance = work.variance[subtree, group] + (spot - height[subtree]) + up * weight
        share, gap = work.mean.dtype.type(weight), work.mean.dtype.type(0)
        for column in range(model.group_edges[group], model.group_edges[group + 1]):
            difference = moved[column] - lower[column] - share * (upper[column] - lower[column])
            gap += difference * difference
        total += model.group_traits[group] * math.log(variance) + gap / variance
    return -total / 2


@inlined
def _choose(work: Workspace, count: int, reach: float, rng: Generator) -> int:
    """Propose a branch other than home by weight, and accept it or stay (Liu's modified Gibbs)."""
    if count == 1:
        return 0
    weights = work.scores
    best = weights[0]
    for place in range(1, count):
        best = max(best, weights[place])
    away = 0.0
    for place in range(count):
        # The level is likelier from a low score, and the weights make up for that.
        weights[place] = math.exp((weights[place] - best) * (1 - 1 / reach))
        away += weights[place] if place > 0 else 0.0
    choice, remainder = 1, away * rng.random() - weights[1]
    while remainder > 0 and choice < count - 1:
        choice += 1
        remainder -= weights[choice]
    return choice if rng.random() * (away - weights[choice] + weights[0]) < away else 0
