"""Statistics over the seeds of a method."""

import math
from collections.abc import Iterable, Mapping
from statistics import fmean, variance
from typing import NamedTuple

from scipy.special import stdtrit

_UPPER_QUANTILE = 0.975  # of a two-sided 95% interval


class Interval(NamedTuple):
    mean: float
    half_width: float | None  # None for a single value


def mean_interval(values: Iterable[float]) -> Interval:
    """Return the mean and its 95% Student-t interval."""
    sample = _checked(values)
    if len(sample) == 1:
        return Interval(sample[0], None)
    error = math.sqrt(variance(sample) / len(sample))
    return Interval(fmean(sample), float(stdtrit(len(sample) - 1, _UPPER_QUANTILE)) * error)


def ranks_with_ties(
    values_by_method: Mapping[str, Iterable[float]], *, lower_is_better: bool
) -> dict[str, int]:
    """Rank methods by their means, best first, as in 1, 1, 3.

    A method shares the rank above it unless it differs from that rank's best method at the 5%
    level.
    """
    samples = {method: _checked(values) for method, values in values_by_method.items()}
    order = sorted(samples, key=lambda name: fmean(samples[name]), reverse=not lower_is_better)
    ranks: dict[str, int] = {}
    leader = 0
    for position, method in enumerate(order):
        if _differ(samples[order[leader]], samples[method]):
            leader = position
        ranks[method] = leader + 1
    return ranks


def _checked(values: Iterable[float]) -> list[float]:
    sample = [float(value) for value in values]
    if not sample or not all(map(math.isfinite, sample)):
        raise ValueError(f"expected one or more finite scores, not {sample}")
    return sample


def _differ(first: list[float], second: list[float]) -> bool:
    """Apply Welch's t-test. A single value is taken to vary as much as the other sample."""
    small, large = sorted([first, second], key=len)
    if len(large) == 1:
        return False
    gap = abs(fmean(first) - fmean(second))
    large_part = variance(large) / len(large)
    small_part = variance(small) / len(small) if len(small) > 1 else variance(large)
    total = small_part + large_part
    if total == 0:
        return small[0] != large[0]
    freedom: float = len(large) - 1
    if len(small) > 1:
        shares = (small_part / total) ** 2 / (len(small) - 1), (large_part / total) ** 2 / freedom
        freedom = 1 / sum(shares)
    return bool(gap > stdtrit(freedom, _UPPER_QUANTILE) * math.sqrt(total))
