"""Intervals and differences as the leaderboard shows them: only where specimens were resampled."""

import math
from typing import Literal

from rovebench.scores.ranking import Spread, differ, half_width
from rovebench_leaderboard.views import LOWER_IS_BETTER, Difference, Estimate


def estimate(score: str, spread: Spread) -> Estimate:
    if not spread.resampled or (width := half_width(spread)) is None:
        return Estimate(mean=spread.mean)
    highest = math.inf if score in LOWER_IS_BETTER else 1.0
    low, high = spread.mean - width, spread.mean + width
    return Estimate(mean=spread.mean, low=max(low, 0.0), high=min(high, highest))


def difference(score: str, first: Spread, second: Spread) -> Difference:
    gap = first.mean - second.mean
    if not first.resampled or (width := half_width(first, second)) is None:
        return Difference(estimate=Estimate(mean=gap), better="tied")
    better: Literal["first", "second", "tied"] = "tied"
    if differ(first, second):
        better = "first" if (gap < 0) == (score in LOWER_IS_BETTER) else "second"
    return Difference(estimate=Estimate(mean=gap, low=gap - width, high=gap + width), better=better)
