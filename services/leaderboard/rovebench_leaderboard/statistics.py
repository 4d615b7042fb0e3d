"""Intervals and ties from the variation over both seeds and specimens.

Every entry of a benchmark is scored on the same resamples of its specimens, so two entries are
compared resample by resample. See docs/leaderboard.md.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from rovebench_leaderboard.views import LOWER_IS_BETTER, Difference, Estimate

_UPPER_QUANTILE = 0.975
_ROUNDING = 1e-9
_NORMAL_QUANTILE = 1.959  # Student's is always larger


@dataclass(frozen=True)
class Spread:
    """How one score of an entry varies."""

    mean: float  # over the seeds, with all specimens
    seeds: int
    seed_variance: float | None  # of that mean; None for one file of a method that has seeds
    resampled: list[float]  # the mean over the seeds in each resample; empty if there are none

    @classmethod
    def of(
        cls, whole: Sequence[float], resampled: Sequence[Sequence[float]], *, deterministic: bool
    ) -> "Spread":
        """Summarise a score for each seed, and for each seed and resample."""
        seeds = len(whole)
        variance = 0.0 if deterministic else None
        if seeds > 1:
            # Exactly what drawing seeds - 1 of the seeds, with replacement, would converge to.
            variance = float(np.var(whole, ddof=1)) / seeds
        return cls(float(np.mean(whole)), seeds, variance, np.mean(resampled, axis=0).tolist())


def estimate(score: str, spread: Spread) -> Estimate:
    half_width = _half_width([spread], np.array(spread.resampled))
    if half_width is None:
        return Estimate(mean=spread.mean)
    highest = math.inf if score in LOWER_IS_BETTER else 1.0
    low, high = spread.mean - half_width, spread.mean + half_width
    return Estimate(mean=spread.mean, low=max(low, 0.0), high=min(high, highest))


def difference(score: str, first: Spread, second: Spread) -> Difference:
    gap = first.mean - second.mean
    half_width = _half_width([first, second], np.subtract(first.resampled, second.resampled))
    if half_width is None:
        return Difference(estimate=Estimate(mean=gap), better="tied")
    better: Literal["first", "second", "tied"] = "tied"
    if abs(gap) > half_width + _ROUNDING:
        better = "first" if (gap < 0) == (score in LOWER_IS_BETTER) else "second"
    interval = Estimate(mean=gap, low=gap - half_width, high=gap + half_width)
    return Difference(estimate=interval, better=better)


def ranks(costs: Sequence[Spread], chance: float) -> list[int]:
    """Rank as in 1, 1, 3, with all that are shown to beat chance ahead of all that are not.

    Each shares the rank above it unless any holder of that rank beats it. Nothing beats an entry
    whose seeds differ widely, so only the line at chance keeps it from tying with the best.
    """
    if not costs:
        return []
    means, resampled = np.array([c.mean for c in costs]), np.array([c.resampled for c in costs])
    freedom = resampled.shape[1] - 1
    # Scaled so that a row's sum of squares is its variance, and likewise for two rows' difference.
    luck = (resampled - resampled.mean(axis=1, keepdims=True)) / math.sqrt(freedom)
    variances, degrees = np.array([_of_seeds(cost) for cost in costs]).T
    widths = _welch(((luck**2).sum(axis=1), freedom), (variances, degrees))
    doubtful = means + widths + _ROUNDING >= chance
    order = np.lexsort((means, doubtful))
    means, luck, variances, degrees, doubtful = (
        column[order] for column in (means, luck, variances, degrees, doubtful)
    )

    def is_beaten(new: int, holders: slice) -> bool:
        gaps, paired = means[new] - means[holders] - _ROUNDING, luck[holders] - luck[new]
        specimens, theirs = np.einsum("ij,ij->i", paired, paired), variances[holders]
        far = gaps > _NORMAL_QUANTILE * np.sqrt(specimens + theirs + variances[new])
        if not far.any():  # Student's quantiles would take most of the time
            return False
        seeds = (theirs[far], degrees[holders][far]), (variances[new], degrees[new])
        return bool((gaps[far] > _welch((specimens[far], freedom), *seeds)).any())

    found, leader = [0] * len(costs), 0
    for position, given in enumerate(order):
        if doubtful[position] != doubtful[leader] or is_beaten(position, slice(leader, position)):
            leader = position
        found[given] = leader + 1
    return found


def _of_seeds(spread: Spread) -> tuple[float, int]:
    return spread.seed_variance or 0.0, max(spread.seeds - 1, 1)


def _half_width(spreads: Sequence[Spread], resampled: np.ndarray) -> float | None:
    if not len(resampled) or any(spread.seed_variance is None for spread in spreads):
        return None
    return float(_welch((resampled.var(ddof=1), len(resampled) - 1), *map(_of_seeds, spreads)))


def _welch(*parts: tuple[ArrayLike, ArrayLike]) -> np.ndarray:
    """Return the half-width for a sum of variances, each given with its degrees of freedom."""
    total = sum(np.asarray(variance) for variance, _ in parts)
    with np.errstate(invalid="ignore"):
        freedom = 1 / sum(np.divide(variance, total) ** 2 / degrees for variance, degrees in parts)
    return np.where(total > 0, stdtrit(freedom, _UPPER_QUANTILE) * np.sqrt(total), 0.0)
