"""The RevBayes engine: the same model, sampled by `rb` with the paper's moves."""

import logging
import math
import tempfile
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from rovebench.errors import RovebenchError, listing
from rovebench.phylo.engines.revbayes_process import SCRIPT, run_scripts
from rovebench.phylo.io.matrix_files import write_matrix
from rovebench.phylo.io.tree_files import read_trees
from rovebench.phylo.posterior.convergence import LEAST_DRAWS
from rovebench.phylo.posterior.draws import Draws, inner_ages
from rovebench.phylo.posterior.sample import Progress, ProgressCallback, TreeSample
from rovebench.phylo.posterior.settings import InferenceSettings
from rovebench.phylo.posterior.summaries import summarise
from rovebench.phylo.traits import TraitMatrix

logger = logging.getLogger(__name__)

DEFAULT_MOVES = 12_100_000  # the paper's
MOVES_PER_GENERATION = 22
DRAWS_PER_CHAIN = 1000

_SCRIPT_TEXT = """\
seed({seed})
traits <- readContinuousCharacterData("traits.nex")
tree ~ dnBirthDeath(lambda={birth_rate}, mu=0.0, rho=1.0, rootAge=1.0, taxa=traits.taxa())
log_sigma ~ dnNormal(0.0, 1.0)
sigma := 10.0^log_sigma
sigma2 := sigma * sigma
observed ~ dnPhyloBrownianREML(tree, branchRates=1.0, siteRates=sigma, nSites=traits.nchar())
observed.clamp(traits)

moves = VectorMoves()
moves.append(mvSubtreeScale(tree, weight=5))
moves.append(mvNodeTimeSlideUniform(tree, weight=5))
moves.append(mvNNI(tree, weight=5))
moves.append(mvFNPR(tree, weight=5))
moves.append(mvSlide(log_sigma, delta=1.0, tune=TRUE, weight=2))

monitors = VectorMonitors()
monitors.append(mnFile(tree, filename="run.trees", printgen={thinning}))
monitors.append(mnFile(sigma2, filename="run.log", printgen={thinning}))
monitors.append(mnScreen(sigma2, printgen={report_every}))

chain = mcmc(model(tree), monitors, moves)
chain.burnin(generations={warm_up}, tuningInterval={tuning})
chain.run(generations={generations})
"""


def sample_with_revbayes(
    matrix: TraitMatrix, settings: InferenceSettings, *, on_progress: ProgressCallback | None = None
) -> TreeSample:
    _warn_of_identical_taxa(matrix)
    per_generation = MOVES_PER_GENERATION * settings.chains
    length = (settings.moves or DEFAULT_MOVES) // per_generation
    kept = max(length * 4 // 5, LEAST_DRAWS)
    thinning = math.ceil(kept / DRAWS_PER_CHAIN)
    count = kept // thinning
    warm_up = max(length - count * thinning, 1)
    moves = (warm_up + count * thinning) * per_generation

    def report(generations: int) -> None:
        if on_progress:
            done = moves * generations // (count * thinning * settings.chains)
            on_progress(Progress(done, moves, None))

    with tempfile.TemporaryDirectory(prefix="rovebench-revbayes-") as scratch:
        folders = write_runs(
            matrix, settings, Path(scratch), warm_up=warm_up, count=count, thinning=thinning
        )
        started = time.perf_counter()
        run_scripts(folders, settings, on_generations=report)
        seconds = time.perf_counter() - started
        names = dict(zip(aliases(len(matrix.taxa)), matrix.taxa, strict=True))
        draws = read_runs(folders, names, count=count)
    return summarise(draws, settings, moves=moves, seconds=seconds)


def _warn_of_identical_taxa(matrix: TraitMatrix) -> None:
    groups = defaultdict(list)
    for taxon, row in zip(matrix.taxa, matrix.values, strict=True):
        if not np.isnan(row).all():
            groups[row.tobytes()].append(taxon)
    if same := [" = ".join(group) for group in groups.values() if len(group) > 1]:
        logger.warning(
            "These taxa have identical traits: %s. RevBayes's likelihood has no upper limit then, "
            "so more moves may not help. Keep one of each, or use the native engine.",
            listing(same),
        )


def aliases(taxa: int) -> tuple[str, ...]:
    """Return names that are safe in RevBayes, which fails on many real ones."""
    return tuple(f"t{number}" for number in range(taxa))


def write_runs(
    matrix: TraitMatrix,
    settings: InferenceSettings,
    parent: Path,
    *,
    warm_up: int,
    count: int,
    thinning: int,
) -> list[Path]:
    """Write a folder for each chain, with the matrix and a script. Lengths are in generations."""
    aliased = TraitMatrix(aliases(len(matrix.taxa)), matrix.values)
    seeds = np.random.default_rng(settings.seed).integers(1, 2**31, size=settings.chains)
    folders = [parent / f"chain-{number + 1}" for number in range(settings.chains)]
    for folder, seed in zip(folders, seeds.tolist(), strict=True):
        write_matrix(aliased, folder / "traits.nex")
        script = _SCRIPT_TEXT.format(
            seed=seed,
            birth_rate=np.format_float_positional(settings.birth_rate, trim="0"),
            thinning=thinning,
            report_every=min(count * thinning, 100),
            warm_up=warm_up,
            tuning=min(max(warm_up // 20, 10), 500),
            generations=count * thinning,
        )
        (folder / SCRIPT).write_text(script, encoding="utf-8")
    return folders


def read_runs(folders: Sequence[Path], names: Mapping[str, str], *, count: int) -> Draws:
    """Read `count` draws from each folder. `names` gives the taxon behind each alias."""
    leaf_of = {alias: leaf for leaf, alias in enumerate(names)}
    parents, ages, logs = [], [], []
    for folder in folders:
        try:
            # The first row is the state before the first generation.
            trees = read_trees(folder / "run.trees")[1:]
            log = np.genfromtxt(folder / "run.log", delimiter="\t", names=True, ndmin=1)[1:]
            if not len(trees) == len(log) == count:
                raise ValueError(f"{len(trees)} trees and {len(log)} rates, not {count} of each")
            logs.append(np.array([log["Likelihood"], log["sigma2"]]))
            if not np.isfinite(logs[-1]).all():
                raise ValueError("the likelihood or the rate is not a finite number")
        except (OSError, ValueError) as error:
            raise RovebenchError(
                f"RevBayes ended without a whole result ({error}). Check that `rb --version` is "
                "1.4.0 and that the disk has room, or use the native engine."
            ) from None
        for tree in trees:
            renumbered = tree.parents.astype(np.int32)
            renumbered[[leaf_of[alias] for alias in tree.taxa]] = tree.parents[: len(names)]
            parents.append(renumbered)
            # Lengths are written to six decimals, so the root's age is 1 only nearly.
            rounded = inner_ages(tree)
            ages.append(rounded / rounded[-1])
    likelihood, sigma2 = np.hstack(logs)
    taxa = tuple(names.values())
    return Draws(taxa, len(folders), np.array(parents), np.array(ages), likelihood, sigma2)
