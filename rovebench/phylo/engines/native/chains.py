"""Independent chains, each with its own start, heated companions and random numbers."""

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial

import numpy as np

from rovebench.phylo.engines.native.exchange import new_matching
from rovebench.phylo.engines.native.state import (
    PreparedTraits,
    clock_of,
    new_workspace,
    prepare_traits,
)
from rovebench.phylo.engines.native.sweeps import Ladder, Record, advance, moves_per_sweep
from rovebench.phylo.posterior.brownian import random_clock_tree
from rovebench.phylo.posterior.convergence import Diagnostics
from rovebench.phylo.posterior.draws import Draws
from rovebench.phylo.posterior.sample import Progress, ProgressCallback
from rovebench.phylo.posterior.settings import InferenceSettings
from rovebench.phylo.traits import TraitMatrix
from rovebench.phylo.tree import Tree

# Compiled code cannot be interrupted, so it returns this often.
MOVES_BETWEEN_REPORTS = 200_000


class Chains:
    """The chains of one run, advanced together on a pool of threads."""

    def __init__(
        self,
        matrix: TraitMatrix,
        settings: InferenceSettings,
        pool: Executor,
        *,
        budget: int = 0,
        on_progress: ProgressCallback | None = None,
    ) -> None:
        self.moves = 0
        self.diagnostics: Diagnostics | None = None  # passed on with each report of progress
        self.taxa = matrix.taxa
        self._pool, self._budget, self._on_progress = pool, budget, on_progress
        self._traits = prepare_traits(matrix, birth_rate=settings.birth_rate)
        # Starts that owe nothing to the data are what lets the chains disagree.
        start = partial(random_clock_tree, self.taxa, birth_rate=1.0, constraint=matrix.constraint)
        self._chains = [
            _Chain(self._traits, start(rng=rng), rng)
            for rng in np.random.default_rng(settings.seed).spawn(settings.chains)
        ]
        # An empty job compiles or loads the code, which is no part of the time spent sampling.
        self._chains[0].fill(_new_record(len(self.taxa), 0), thinning=1)

    def sweeps_left(self, powers: Sequence[float]) -> int:
        return max(self._budget - self.moves, 0) // self._moves_per_sweep(powers)

    def draw(self, count: int, *, thinning: int, powers: Sequence[float]) -> Draws:
        """Take `count` draws from each chain, `thinning` sweeps apart, at the first power."""
        record = _new_record(len(self.taxa), count * len(self._chains))
        moves_per_draw = thinning * self._moves_per_sweep(powers)
        step = math.ceil(MOVES_BETWEEN_REPORTS * len(self._chains) / moves_per_draw)
        for chain in self._chains:
            chain.set_powers(powers)
        for first in range(0, count, step):
            last = min(first + step, count)
            jobs = []
            for number, chain in enumerate(self._chains):
                rows = slice(number * count + first, number * count + last)
                part = Record._make(array[rows] for array in record)
                jobs.append(self._pool.submit(chain.fill, part, thinning=thinning))
            for job in jobs:
                job.result()
            self.moves += (last - first) * moves_per_draw
            if self._on_progress:
                self._on_progress(Progress(self.moves, self._budget, self.diagnostics))
        record.log_likelihood[:] += self._traits.likelihood_offset
        return Draws(self.taxa, len(self._chains), *record)

    def _moves_per_sweep(self, powers: Sequence[float]) -> int:
        return len(self._chains) * len(powers) * moves_per_sweep(len(self.taxa))


class _Chain:
    def __init__(self, traits: PreparedTraits, start: Tree, rng: np.random.Generator) -> None:
        self._model, self._rng = traits.model, rng
        self._scratch = new_workspace(traits), new_matching(traits.model.leaves)
        self._sweeps = 0
        links, height = clock_of(start)
        self._ladder = Ladder(
            links[None], height[None], np.zeros(1), np.zeros(1, dtype=np.int64), np.ones(1)
        )

    def set_powers(self, powers: Sequence[float]) -> None:
        """Keep one tree at each power of the likelihood. A new rung copies the hottest tree."""
        ladder, rungs = self._ladder, np.arange(len(powers), dtype=np.int64)
        trees = ladder.tree_at[np.minimum(rungs, len(ladder.powers) - 1)]
        self._ladder = Ladder(
            ladder.links[trees],
            ladder.height[trees],
            ladder.log_likelihood[trees],
            rungs,
            np.array(powers, dtype=np.float64),
        )

    def fill(self, record: Record, *, thinning: int) -> None:
        advance(
            self._model, self._ladder, *self._scratch, record, thinning, self._sweeps, self._rng
        )
        self._sweeps += len(record.sigma2) * thinning


def _new_record(leaves: int, draws: int) -> Record:
    return Record(
        parents=np.zeros((draws, 2 * leaves - 1), dtype=np.int32),
        ages=np.zeros((draws, leaves - 1)),
        log_likelihood=np.zeros(draws),
        sigma2=np.zeros(draws),
    )
