"""Independent chains, each with its own start, heated companions and random numbers."""

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import asdict
from functools import partial

import numpy as np

from rovebench.phylo.engines.checkpoints import State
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
from rovebench.phylo.posterior.draws import Draws, clock_tree, inner_ages
from rovebench.phylo.posterior.sample import Progress, ProgressCallback
from rovebench.phylo.posterior.settings import InferenceSettings
from rovebench.phylo.traits import TraitMatrix
from rovebench.phylo.tree import Tree

# Compiled code cannot be interrupted, so it returns this often.
MOVES_BETWEEN_REPORTS = 200_000
_DRAWN = [f"drawn_{name}" for name in Record._fields]


class Chains:
    """The chains of one run, advanced together on a pool of threads."""

    def __init__(
        self,
        matrix: TraitMatrix,
        settings: InferenceSettings,
        pool: Executor,
        *,
        starts: Sequence[Tree] = (),
        budget: int = 0,
        on_progress: ProgressCallback | None = None,
    ) -> None:
        """`starts` has a clock tree for each chain, with variances for branch lengths."""
        self.moves = 0
        self.diagnostics: Diagnostics | None = None  # passed on with each report of progress
        self.taxa, self.is_plain = matrix.taxa, matrix.is_plain
        self._pool, self._budget, self._on_progress = pool, budget, on_progress
        # The draws so far of an unfinished call of `draw`: each field is chains x draws x ...
        self._drawn: Record | None = None
        self._traits = prepare_traits(matrix, birth_rate=settings.birth_rate)
        # Starts that owe nothing to the data are what lets the chains disagree.
        start = partial(random_clock_tree, self.taxa, birth_rate=1.0, constraint=matrix.constraint)
        rngs = np.random.default_rng(settings.seed).spawn(settings.chains)
        scale = math.exp(-self._traits.model.log_unit)
        self._chains = [
            _Chain(self._traits, _scaled(starts[number], scale) if starts else start(rng=rng), rng)
            for number, rng in enumerate(rngs)
        ]
        # An empty job compiles or loads the code, which is no part of the time spent sampling.
        self._chains[0].fill(_new_record(len(self.taxa), 0), thinning=1)

    def sweeps_left(self, powers: Sequence[float]) -> int:
        return max(self._budget - self.moves, 0) // self.moves_per_sweep(powers)

    def draw(self, count: int, *, thinning: int, powers: Sequence[float]) -> Draws:
        """Take `count` draws from each chain, `thinning` sweeps apart, at the first power."""
        chains = len(self._chains)
        record = _new_record(len(self.taxa), count * chains)
        by_chain = [array.reshape(chains, count, *array.shape[1:]) for array in record]
        done = 0
        if self._drawn is not None:
            done = self._drawn.sigma2.shape[1]
            for array, drawn in zip(by_chain, self._drawn, strict=True):
                array[:, :done] = np.asarray(drawn)
        moves_per_draw = thinning * self.moves_per_sweep(powers)
        step = math.ceil(MOVES_BETWEEN_REPORTS * chains / moves_per_draw)
        for chain in self._chains:
            chain.set_powers(powers)
        for first in range(done, count, step):
            last = min(first + step, count)
            jobs = []
            for number, chain in enumerate(self._chains):
                part = Record._make(array[number, first:last] for array in by_chain)
                jobs.append(self._pool.submit(chain.fill, part, thinning=thinning))
            for job in jobs:
                job.result()
            self.moves += (last - first) * moves_per_draw
            self._drawn = Record._make(array[:, :last] for array in by_chain)
            if self._on_progress:
                self._on_progress(Progress(self.moves, self._budget, self.diagnostics))
        self._drawn = None
        likelihood = record.log_likelihood + self._traits.likelihood_offset
        record = record._replace(log_likelihood=likelihood)
        return Draws(self.taxa, chains, *record, is_plain=self.is_plain)

    def state(self) -> State:
        """Return, during a report of progress, all that `restore` needs."""
        ladders = zip(*(chain.ladder for chain in self._chains), strict=True)
        return {
            "moves": self.moves,
            "diagnostics": self.diagnostics and asdict(self.diagnostics),
            "chains": [(chain.sweeps, chain.rng.bit_generator.state) for chain in self._chains],
            **dict(zip(Ladder._fields, map(np.stack, ladders), strict=True)),
            **dict(zip(_DRAWN, self._drawn or (), strict=True)),
        }

    def restore(self, state: State) -> None:
        """The call of `draw` that was under way, made again, then goes on from where it was."""
        self.moves = state["moves"]
        self.diagnostics = state["diagnostics"] and Diagnostics(**state["diagnostics"])
        self._drawn = Record._make(state[name] for name in _DRAWN)
        for number, chain in enumerate(self._chains):
            chain.sweeps, chain.rng.bit_generator.state = state["chains"][number]
            chain.ladder = Ladder._make(state[name][number] for name in Ladder._fields)

    def moves_per_sweep(self, powers: Sequence[float]) -> int:
        return len(self._chains) * len(powers) * moves_per_sweep(len(self.taxa))


class _Chain:
    def __init__(self, traits: PreparedTraits, start: Tree, rng: np.random.Generator) -> None:
        self._model, self.rng = traits.model, rng
        self._scratch = new_workspace(traits), new_matching(traits.model.leaves)
        self.sweeps = 0
        links, height = clock_of(start)
        self.ladder = Ladder(
            links[None], height[None], np.zeros(1), np.zeros(1, dtype=np.int64), np.ones(1)
        )

    def set_powers(self, powers: Sequence[float]) -> None:
        """Keep one tree at each power of the likelihood. A new rung copies the hottest tree."""
        ladder, rungs = self.ladder, np.arange(len(powers), dtype=np.int64)
        trees = ladder.tree_at[np.minimum(rungs, len(ladder.powers) - 1)]
        self.ladder = Ladder(
            ladder.links[trees],
            ladder.height[trees],
            ladder.log_likelihood[trees],
            rungs,
            np.array(powers, dtype=np.float64),
        )

    def fill(self, record: Record, *, thinning: int) -> None:
        advance(self._model, self.ladder, *self._scratch, record, thinning, self.sweeps, self.rng)
        self.sweeps += len(record.sigma2) * thinning


def _scaled(tree: Tree, factor: float) -> Tree:
    return clock_tree(tree.taxa, tree.parents, inner_ages(tree) * factor)


def _new_record(leaves: int, draws: int) -> Record:
    return Record(
        parents=np.zeros((draws, 2 * leaves - 1), dtype=np.int32),
        ages=np.zeros((draws, leaves - 1)),
        log_likelihood=np.zeros(draws),
        sigma2=np.zeros(draws),
    )
