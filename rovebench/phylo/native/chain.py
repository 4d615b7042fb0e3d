"""One independent chain: its start, its heated companions and its random numbers."""

import numpy as np

from rovebench.phylo.native.state import PreparedTraits, clock_of, new_workspace
from rovebench.phylo.native.sweeps import Ladder, Record, advance, moves_per_sweep
from rovebench.phylo.tree import Tree


class Chain:
    def __init__(self, traits: PreparedTraits, start: Tree, rng: np.random.Generator) -> None:
        self.model = traits.model
        self.rng = rng
        self.moves = 0
        self._sweeps = 0
        self._work = new_workspace(traits)
        links, height = clock_of(start)
        self._ladder = Ladder(
            links[None], height[None], np.zeros(1), np.zeros(1, dtype=np.int64), np.ones(1)
        )

    def set_powers(self, powers: list[float]) -> None:
        """Keep one tree at each power of the likelihood. A new rung copies the hottest tree."""
        ladder = self._ladder
        trees = ladder.tree_at[np.minimum(np.arange(len(powers)), len(ladder.powers) - 1)]
        self._ladder = Ladder(
            ladder.links[trees],
            ladder.height[trees],
            ladder.log_likelihood[trees],
            np.arange(len(powers), dtype=np.int64),
            np.array(powers, dtype=np.float64),
        )

    def fill(self, record: Record, *, sweeps_per_draw: int) -> None:
        ladder = self._ladder
        advance(self.model, ladder, self._work, record, sweeps_per_draw, self._sweeps, self.rng)
        sweeps = len(record.sigma2) * sweeps_per_draw
        self._sweeps += sweeps
        self.moves += sweeps * len(ladder.powers) * moves_per_sweep(self.model.leaves)


def new_record(leaves: int, draws: int) -> Record:
    return Record(
        parents=np.zeros((draws, 2 * leaves - 1), dtype=np.int32),
        ages=np.zeros((draws, leaves - 1)),
        log_likelihood=np.zeros(draws),
        sigma2=np.zeros(draws),
    )
