"""Run independent chains in ever longer rounds, until they agree or the moves are spent.

Only the last round is kept; those before it are the warm-up. Nothing depends on the clock or on
the order in which threads finish, so a seed has one result.
"""

import logging
import math
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rovebench.phylo.engines.checkpoints import checkpointing, key_of
from rovebench.phylo.engines.native.chains import Chains
from rovebench.phylo.engines.native.compiled import source_fingerprint
from rovebench.phylo.posterior.convergence import LEAST_DRAWS, Diagnostics
from rovebench.phylo.posterior.sample import Progress, ProgressCallback, TreeSample
from rovebench.phylo.posterior.settings import InferenceSettings
from rovebench.phylo.posterior.summaries import summarise
from rovebench.phylo.traits import TraitMatrix

logger = logging.getLogger(__name__)

DRAWS_PER_CHAIN = 1000
COOLING_SWEEPS = 200
COOLING_POWERS = tuple(np.geomspace(0.025, 1, 20).tolist())
COLD = (1.0,)
RUNGS = 8


def heated_powers(taxa: int) -> tuple[float, ...]:
    """Return a ladder down to 0.3, or further for small trees, which swap across wider steps."""
    hottest = min(0.3, math.exp(-10 / math.sqrt(taxa)))
    return tuple(np.geomspace(1, hottest, RUNGS).tolist())


def move_cap(matrix: TraitMatrix) -> int:
    """Return the moves after which a run of open length gives up."""
    return 1_000_000 * min(max(len(matrix.taxa), 20), 200 if matrix.is_plain else 150)


class Stage(NamedTuple):
    """The arguments of one call of `Chains.draw`."""

    draws: int
    thinning: int
    powers: Sequence[float]
    is_last: bool = False


def sample_natively(
    matrix: TraitMatrix,
    settings: InferenceSettings,
    *,
    on_progress: ProgressCallback | None = None,
    checkpoint: Path | None = None,
) -> TreeSample:
    def report(progress: Progress) -> None:
        seconds = time.perf_counter() - started
        keep({**chains.state(), "plan": plan, "next_check": next_check, "seconds": seconds})
        if on_progress:
            on_progress(progress if settings.moves else replace(progress, next_check=next_check))

    budget = settings.moves or move_cap(matrix)
    with (
        checkpointing(checkpoint, key_of(matrix, settings, source_fingerprint())) as (saved, keep),
        ThreadPoolExecutor(settings.chains_at_once()) as pool,
    ):
        chains = Chains(matrix, settings, pool, budget=budget, on_progress=report)
        started = time.perf_counter()
        # A plan is some stages of warm-up and then a round, whose draws are judged.
        plan = _with_round(chains, _cooling(chains), 2 * DRAWS_PER_CHAIN, COLD)
        next_check = _moves_after(chains, plan)
        if saved:
            chains.restore(saved)
            plan, next_check = [Stage(*stage) for stage in saved["plan"]], saved["next_check"]
            started -= saved["seconds"]
            logger.info("Continuing the stopped run from move %s.", f"{chains.moves:,}")
            saved = None
        while True:
            stage = plan[0]
            draws = chains.draw(stage.draws, thinning=stage.thinning, powers=stage.powers)
            if not (plan := plan[1:]):
                chains.diagnostics = draws.diagnostics
                if stage.is_last or not (settings.moves or draws.diagnostics.failures()):
                    break
                plan = _next_plan(chains, stage, draws.diagnostics)
                next_check = _moves_after(chains, plan)
            del draws  # on a large tree, two rounds at once would double the memory
        seconds = time.perf_counter() - started
    return summarise(draws, settings, moves=chains.moves, seconds=seconds)


def cool(chains: Chains, sweeps: int | None = None) -> None:
    for stage in _cooling(chains, sweeps):
        chains.draw(stage.draws, thinning=stage.thinning, powers=stage.powers)


def _cooling(chains: Chains, sweeps: int | None = None) -> list[Stage]:
    """Bring in the likelihood by degrees, so that a random start is not frozen in."""
    sweeps = sweeps or min(COOLING_SWEEPS, chains.sweeps_left(COLD) // 4 + 1)
    steps = min(sweeps, len(COOLING_POWERS))
    return [Stage(1, sweeps // steps, (power,)) for power in COOLING_POWERS[-steps:]]


def _next_plan(chains: Chains, last: Stage, diagnostics: Diagnostics) -> list[Stage]:
    if not diagnostics.failures():
        return _with_round(chains, [], chains.sweeps_left(last.powers), last.powers)
    sweeps, powers = last.draws * last.thinning, heated_powers(len(chains.taxa))
    # Heating costs as much as several cold rounds, and helps only chains that are stuck.
    is_worth_heating = chains.is_plain or (
        sweeps > 2 * DRAWS_PER_CHAIN
        and chains.sweeps_left(powers) >= COOLING_SWEEPS + DRAWS_PER_CHAIN
    )
    if len(last.powers) == 1 and not diagnostics.clades_agree() and is_worth_heating:
        settling = Stage(min(COOLING_SWEEPS, chains.sweeps_left(powers) // 4), 1, powers)
        return _with_round(chains, [settling], DRAWS_PER_CHAIN, powers)
    return _with_round(chains, [], 2 * sweeps, last.powers)


def _with_round(
    chains: Chains, warm_up: list[Stage], sweeps: int, powers: Sequence[float]
) -> list[Stage]:
    left = chains.sweeps_left(powers) - sum(stage.draws * stage.thinning for stage in warm_up)
    # A round takes all that is left if the next one, twice as long, would not fit after it.
    if is_last := left < 3 * sweeps:
        sweeps = max(left, LEAST_DRAWS)
    thinning = -(-sweeps // DRAWS_PER_CHAIN)
    return [*warm_up, Stage(sweeps // thinning, thinning, powers, is_last)]


def _moves_after(chains: Chains, plan: list[Stage]) -> int:
    return chains.moves + sum(
        stage.draws * stage.thinning * chains.moves_per_sweep(stage.powers) for stage in plan
    )
