"""The mean of a score over the seeds of a method."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from rovebench.scores.ranking import Spread, half_width


class Interval(NamedTuple):
    mean: float
    half_width: float | None  # None for a single value


def mean_interval(values: Iterable[float]) -> Interval:
    """Return the mean and its 95% Student-t interval."""
    sample = [float(value) for value in values]
    if not sample or not all(map(math.isfinite, sample)):
        raise ValueError(f"expected one or more finite scores, not {sample}")
    spread = Spread.of(sample, deterministic=False)
    return Interval(spread.mean, half_width(spread))
