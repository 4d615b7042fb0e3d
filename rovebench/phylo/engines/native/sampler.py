"""Run independent chains in ever longer rounds, until they agree or the moves are spent.

Only the last round is kept; those before it are the warm-up. Nothing depends on the clock or on
the order in which threads finish, so a seed has one result.
"""

import math
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from rovebench.phylo.engines.native.chains import Chains
from rovebench.phylo.posterior.convergence import LEAST_DRAWS
from rovebench.phylo.posterior.draws import Draws
from rovebench.phylo.posterior.sample import ProgressCallback, TreeSample
from rovebench.phylo.posterior.settings import InferenceSettings
from rovebench.phylo.posterior.summaries import summarise
from rovebench.phylo.traits import TraitMatrix

DRAWS_PER_CHAIN = 1000
COOLING_SWEEPS = 200
COOLING_POWERS = tuple(np.geomspace(0.025, 1, 20).tolist())
COLD = (1.0,)
RUNGS = 8


def heated_powers(taxa: int) -> tuple[float, ...]:
    """Return a ladder down to 0.3, or further for small trees, which swap across wider steps."""
    hottest = min(0.3, math.exp(-10 / math.sqrt(taxa)))
    return tuple(np.geomspace(1, hottest, RUNGS).tolist())


def move_cap(taxa: int) -> int:
    """Return the moves after which a run of open length gives up."""
    return 1_000_000 * min(max(taxa, 20), 200)


def sample_natively(
    matrix: TraitMatrix, settings: InferenceSettings, *, on_progress: ProgressCallback | None = None
) -> TreeSample:
    budget = settings.moves or move_cap(len(matrix.taxa))
    with ThreadPoolExecutor(settings.chains_at_once()) as pool:
        chains = Chains(matrix, settings, pool, budget=budget, on_progress=on_progress)
        started = time.perf_counter()
        cool(chains)
        draws = _run_rounds(chains, stop_early=settings.moves is None)
        seconds = time.perf_counter() - started
    return summarise(draws, settings, moves=chains.moves, seconds=seconds)


def cool(chains: Chains, sweeps: int | None = None) -> None:
    """Bring in the likelihood by degrees, so that a random start is not frozen in."""
    sweeps = sweeps or min(COOLING_SWEEPS, chains.sweeps_left(COLD) // 4 + 1)
    steps = min(sweeps, len(COOLING_POWERS))
    for power in COOLING_POWERS[-steps:]:
        chains.draw(1, thinning=sweeps // steps, powers=(power,))


def _run_rounds(chains: Chains, *, stop_early: bool) -> Draws:
    powers: tuple[float, ...] = COLD
    sweeps = 2 * DRAWS_PER_CHAIN
    while True:
        left = chains.sweeps_left(powers)
        # A round takes all that is left if the next one, twice as long, would not fit after it.
        is_last = left < 3 * sweeps
        if is_last:
            sweeps = max(left, LEAST_DRAWS)
        thinning = -(-sweeps // DRAWS_PER_CHAIN)
        draws = chains.draw(sweeps // thinning, thinning=thinning, powers=powers)
        chains.diagnostics = diagnostics = draws.diagnostics
        agree = not diagnostics.failures()
        if is_last or (agree and stop_early):
            return draws
        del draws  # on a large tree, two rounds at once would double the memory

        if agree:
            sweeps = chains.sweeps_left(powers)
        elif powers == COLD and not diagnostics.clades_agree():
            powers, sweeps = heated_powers(len(chains.taxa)), DRAWS_PER_CHAIN
            settling = min(COOLING_SWEEPS, chains.sweeps_left(powers) // 4)
            chains.draw(settling, thinning=1, powers=powers)
        else:
            sweeps *= 2
