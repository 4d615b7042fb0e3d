"""Run independent chains in ever longer rounds, until they agree or the moves are spent.

Only the last round is kept; those before it are the warm-up. Nothing depends on the clock or on
the order in which threads finish, so a seed has one result.
"""

import math
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from rovebench.phylo.brownian import random_clock_tree
from rovebench.phylo.convergence import LEAST_DRAWS, Diagnostics
from rovebench.phylo.draws import Draws
from rovebench.phylo.native.chain import Chain, new_record
from rovebench.phylo.native.state import prepare_traits
from rovebench.phylo.native.sweeps import Record, moves_per_sweep
from rovebench.phylo.sample import Progress, ProgressCallback, TreeSample
from rovebench.phylo.settings import InferenceSettings
from rovebench.phylo.summaries import summarise
from rovebench.phylo.traits import TraitMatrix

DRAWS = 1000
MOVES_BETWEEN_REPORTS = 200_000


def move_cap(taxa: int) -> int:
    return min(1_000_000 * taxa, 200_000_000)


def sample_natively(
    matrix: TraitMatrix, settings: InferenceSettings, *, on_progress: ProgressCallback | None = None
) -> TreeSample:
    with ThreadPoolExecutor(settings.threads or os.cpu_count()) as pool:
        run = Run(matrix, settings, pool, on_progress)
        started = time.perf_counter()
        run.anneal(200)
        thinning = 2
        while True:
            draws = run.round(DRAWS, thinning, [1.0])
            thinning *= 2
            if not draws.diagnostics.failures() or run.moves * 2 > run.budget:
                break
    return summarise(draws, settings, moves=run.moves, seconds=time.perf_counter() - started)


class Run:
    def __init__(
        self,
        matrix: TraitMatrix,
        settings: InferenceSettings,
        pool: ThreadPoolExecutor,
        on_progress: ProgressCallback | None,
    ) -> None:
        self.taxa = matrix.taxa
        self.budget = settings.moves or move_cap(len(self.taxa))
        self.traits = prepare_traits(matrix.values, birth_rate=settings.birth_rate)
        self.chains = [
            Chain(self.traits, random_clock_tree(self.taxa, birth_rate=1.0, rng=rng), rng)
            for rng in np.random.default_rng(settings.seed).spawn(settings.chains)
        ]
        self.diagnostics: Diagnostics | None = None
        self._pool, self._on_progress = pool, on_progress
        # Compile, or load the compiled code, before any clock starts.
        self.chains[0].fill(new_record(len(self.taxa), 0), sweeps_per_draw=1)

    @property
    def moves(self) -> int:
        return sum(chain.moves for chain in self.chains)

    def anneal(self, sweeps: int, start: float = 0.02) -> None:
        """Cool from a nearly flat likelihood, so that a random start is not frozen in."""
        steps = min(sweeps, 20)
        for power in np.geomspace(start, 1, steps + 1)[1:]:
            self.round(1, sweeps // steps, [power])

    def round(self, draws: int, sweeps_per_draw: int, powers: list[float]) -> Draws:
        leaves = len(self.taxa)
        record = new_record(leaves, draws * len(self.chains))
        moves_per_draw = sweeps_per_draw * len(powers) * moves_per_sweep(leaves)
        step = math.ceil(MOVES_BETWEEN_REPORTS / moves_per_draw)
        for chain in self.chains:
            chain.set_powers(powers)
        for first in range(0, draws, step):
            jobs = []
            for number, chain in enumerate(self.chains):
                rows = slice(number * draws + first, number * draws + min(first + step, draws))
                part = Record(*(array[rows] for array in record))
                jobs.append(self._pool.submit(chain.fill, part, sweeps_per_draw=sweeps_per_draw))
            for job in jobs:
                job.result()
            if self._on_progress:
                self._on_progress(Progress(self.moves, self.budget, self.diagnostics))
        record.log_likelihood[:] += self.traits.likelihood_offset
        return Draws(self.taxa, len(self.chains), *record)
