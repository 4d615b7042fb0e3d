"""Intervals and ties from the variation over both seeds and specimens.

Every entry of a benchmark is scored on the same resamples of its specimens, so two entries are
compared resample by resample. See docs/leaderboard.md.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import stdtrit

from rovebench_leaderboard.views import LOWER_IS_BETTER, Difference, Estimate

_UPPER_QUANTILE = 0.975
_ROUNDING = 1e-9

Variance = tuple[float, int]  # with its degrees of freedom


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
    gap, half_width = _gap(first, second)
    if half_width is None:
        return Difference(estimate=Estimate(mean=gap), better="tied")
    better: Literal["first", "second", "tied"] = "tied"
    if _differ(gap, half_width):
        better = "first" if (gap < 0) == (score in LOWER_IS_BETTER) else "second"
    interval = Estimate(mean=gap, low=gap - half_width, high=gap + half_width)
    return Difference(estimate=interval, better=better)


def ranks(best_first: Sequence[Spread]) -> list[int]:
    """Rank as in 1, 1, 3: each shares the rank above it unless it differs from that rank's best."""
    found, leader = [], 0
    for position, spread in enumerate(best_first):
        if _differ(*_gap(best_first[leader], spread)):
            leader = position
        found.append(leader + 1)
    return found


def _differ(gap: float, half_width: float | None) -> bool:
    return half_width is not None and abs(gap) > half_width + _ROUNDING


def _gap(first: Spread, second: Spread) -> tuple[float, float | None]:
    paired = np.subtract(first.resampled, second.resampled)
    return first.mean - second.mean, _half_width([first, second], paired)


def _half_width(spreads: Sequence[Spread], resampled: np.ndarray) -> float | None:
    """Add the variances up, with Welch and Satterthwaite's degrees of freedom for their sum."""
    if not len(resampled):
        return None
    parts: list[Variance] = [(float(resampled.var(ddof=1)), len(resampled) - 1)]
    for spread in spreads:
        if spread.seed_variance is None:
            return None
        if spread.seeds > 1:
            parts.append((spread.seed_variance, spread.seeds - 1))
    total = sum(variance for variance, _ in parts)
    if total == 0:
        return 0.0
    freedom = 1 / sum((variance / total) ** 2 / degrees for variance, degrees in parts)
    return float(stdtrit(freedom, _UPPER_QUANTILE)) * math.sqrt(total)
