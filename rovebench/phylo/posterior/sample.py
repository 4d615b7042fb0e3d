"""What tree inference gives: a sample of trees, its summaries, and how far to trust them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rovebench.phylo.posterior.convergence import Diagnostics
from rovebench.phylo.posterior.settings import InferenceSettings
from rovebench.phylo.tree import Tree


@dataclass(frozen=True)
class Clade:
    """A group of taxa, with ages from the draws that hold it. The root has age 1."""

    taxa: tuple[str, ...]  # sorted
    probability: float
    age: float | None = None  # the median
    age_interval: tuple[float, float] | None = None  # the shortest that holds 95%


@dataclass(frozen=True, eq=False)
class Trace:
    """Each array is chains x draws."""

    log_likelihood: NDArray[np.float64]
    log_prior: NDArray[np.float64]
    sigma2: NDArray[np.float64]
    tree_length: NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class TreeSample:
    """Trees drawn from the posterior. A distance method gives one tree, and no support."""

    taxa: tuple[str, ...]
    trees: tuple[Tree, ...]  # at most 1,000, spread evenly over all chains
    summary_tree: Tree  # of maximum clade credibility
    map_tree: Tree  # the most frequent topology
    converged: bool
    moves: int  # of all chains, warm-up and heated chains included
    seconds: float  # of sampling alone
    majority_tree: Tree | None = None
    map_probability: float | None = None
    clades: tuple[Clade, ...] = ()  # from 1% up, and all those of the summary trees
    diagnostics: Diagnostics | None = None
    trace: Trace | None = None
    settings: InferenceSettings | None = None
    score_converged: bool = False  # it was drawn for a score, which asks less than support does

    def verdict(self) -> str:
        """Say in a sentence whether to trust the support values."""
        if self.converged:
            if not self.moves:
                return "One tree, made without sampling: it has no measure of support."
            verdict = f"The chains converged in {self.moves:,} moves."
            if self.diagnostics and (share := self.diagnostics.disputed_share):
                count = round(share * (len(self.taxa) - 1))
                verdict += f" They still differ on {count} of the clades, whose posterior is rough."
            return verdict
        failures = "; ".join(self.diagnostics.failures()) if self.diagnostics else "no details"
        if self.score_converged:
            return (
                "ROUGH SUPPORT: the tree score has converged, which is all that these "
                f"{self.moves:,} moves were for. The chains still differ ({failures}). For "
                "support values, run `rovebench tree` on the embeddings."
            )
        return (
            f"NOT CONVERGED after {self.moves:,} moves ({failures}). "
            "Do not trust the tree or its support; run again with more moves."
        )


@dataclass(frozen=True)
class Progress:
    moves: int
    most_moves: int  # the run ends sooner if its length is open and the chains agree
    diagnostics: Diagnostics | None  # of the latest check
    next_check: int | None = None  # the moves after which a run of open length may end


ProgressCallback = Callable[[Progress], None]
