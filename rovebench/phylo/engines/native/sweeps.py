"""The compiled loop: sweeps over a ladder of trees, swaps between them, and recording."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from rovebench.phylo.engines.native.compiled import entry_point, inlined, source_fingerprint
from rovebench.phylo.engines.native.exchange import Matching, trade_pieces
from rovebench.phylo.engines.native.heights import redraw_heights, rescale, stretch
from rovebench.phylo.engines.native.messages import (
    list_inner_nodes,
    log_likelihood,
    root_of,
    shuffle,
    stem_of,
    sum_heights,
)
from rovebench.phylo.engines.native.regraft import regraft
from rovebench.phylo.engines.native.state import PARENT, Clock, Model, Workspace


class Ladder(NamedTuple):
    """One tree for each rung, where the likelihood is raised to a power. Rung 0 is recorded."""

    links: NDArray[np.int64]
    height: NDArray[np.float64]
    log_likelihood: NDArray[np.float64]
    tree_at: NDArray[np.int64]  # a swap exchanges these, and leaves the trees in place
    powers: NDArray[np.float64]


class Record(NamedTuple):
    """Rows of `Draws` to fill."""

    parents: NDArray[np.int32]
    ages: NDArray[np.float64]
    log_likelihood: NDArray[np.float64]
    sigma2: NDArray[np.float64]


def moves_per_sweep(leaves: int) -> int:
    """Count a regraft for each subtree, a redraw for each inner node, and one rescaling."""
    return (2 * leaves - 2) + (leaves - 1) + 1


@inlined
def _sweep(model: Model, clock: Clock, work: Workspace, power: float, rng: Generator) -> float:
    log_likelihood(model, clock, work)  # the workspace may hold another tree's messages
    height_sum = sum_heights(model, clock)
    for node in range(stem_of(clock)):
        work.numbers[node] = node
    shuffle(work.numbers, stem_of(clock), rng)
    for place in range(stem_of(clock)):
        subtree = work.numbers[place]
        if subtree != root_of(clock):
            height_sum = regraft(model, clock, work, subtree, power, height_sum, rng)
    redraw_heights(model, clock, work, power, rng)
    likelihood = rescale(model, clock, work, power, rng)
    for _ in range(model.stretches):
        likelihood = stretch(model, clock, work, power, likelihood, rng)
    return likelihood


@inlined
def _swap(
    model: Model, ladder: Ladder, work: Workspace, match: Matching, first_rung: int, rng: Generator
) -> None:
    for rung in range(first_rung, len(ladder.powers) - 1, 2):
        colder, hotter = ladder.tree_at[rung], ladder.tree_at[rung + 1]
        cold = Clock(ladder.links[colder], ladder.height[colder])
        hot = Clock(ladder.links[hotter], ladder.height[hotter])
        powers = ladder.powers[rung], ladder.powers[rung + 1]
        likelihoods = ladder.log_likelihood[colder], ladder.log_likelihood[hotter]
        likelihoods = trade_pieces(model, cold, hot, work, match, powers, likelihoods, rng)
        ladder.log_likelihood[colder], ladder.log_likelihood[hotter] = likelihoods
        if (likelihoods[1] - likelihoods[0]) * (
            powers[0] - powers[1]
        ) > -rng.standard_exponential():
            ladder.tree_at[rung], ladder.tree_at[rung + 1] = hotter, colder


@inlined
def _record(model: Model, clock: Clock, work: Workspace, record: Record, draw: int) -> None:
    list_inner_nodes(model, clock, work)
    leaves, stem, root_height = model.leaves, stem_of(clock), clock.height[root_of(clock)]
    work.numbers[stem] = -1
    for place in range(leaves - 1):
        node, number = work.nodes[place], stem - 1 - place
        work.numbers[node] = number
        record.parents[draw, number] = work.numbers[clock.links[node, PARENT]]
        record.ages[draw, number - leaves] = clock.height[node] / root_height
    for leaf in range(leaves):
        record.parents[draw, leaf] = work.numbers[clock.links[leaf, PARENT]]
    record.sigma2[draw] = root_height * math.exp(model.log_unit)


def _compile(fingerprint: int) -> Callable[..., int]:
    # numba's cache notices changes to this file only, but closure values are part of its key.
    @entry_point
    def advance(
        model: Model,
        ladder: Ladder,
        work: Workspace,
        match: Matching,
        record: Record,
        thinning: int,
        sweeps_done: int,
        rng: Generator,
    ) -> int:
        """Fill the record."""
        for draw in range(len(record.sigma2)):
            for _ in range(thinning):
                for rung in range(len(ladder.powers)):
                    tree = ladder.tree_at[rung]
                    clock = Clock(ladder.links[tree], ladder.height[tree])
                    power = ladder.powers[rung]
                    ladder.log_likelihood[tree] = _sweep(model, clock, work, power, rng)
                # Even and odd pairs take turns, which carries trees along the ladder fastest.
                _swap(model, ladder, work, match, sweeps_done % 2, rng)
                sweeps_done += 1
            tree = ladder.tree_at[0]
            _record(model, Clock(ladder.links[tree], ladder.height[tree]), work, record, draw)
            record.log_likelihood[draw] = ladder.log_likelihood[tree]
        return fingerprint

    return advance


advance = _compile(source_fingerprint())
