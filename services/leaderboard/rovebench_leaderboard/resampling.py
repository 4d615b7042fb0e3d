"""Resamples of a benchmark's specimens: half of each species' photos, without replacement.

A mean over such a half varies around the whole's as much as the whole's varies between
collections. A bootstrap would do that too, but its duplicates are their own nearest neighbours.
Stored entries are paired on these exact draws, so they come from `Random.random` alone, whose
sequence Python never changes.
"""

from collections.abc import Sequence
from random import Random

import numpy as np
from numpy.typing import NDArray


def half_sample(species: Sequence[str], number: int) -> NDArray[np.intp]:
    """Return the rows of resample `number`, given the species of each row."""
    generator = Random(number)
    rows_of: dict[str, list[int]] = {}
    for row, name in enumerate(species):
        rows_of.setdefault(name, []).append(row)
    kept = []
    for rows in rows_of.values():
        shuffled = sorted(rows, key=lambda _: generator.random())
        kept += shuffled[: _half_of(len(rows), generator)]
    return np.sort(np.array(kept, dtype=np.intp))


def _half_of(count: int, generator: Random) -> int:
    """Round an odd count's half at random, so that 1 / half is 2 / count on average."""
    rounds_down = generator.random() < (count - 1) / (2 * count)
    return count // 2 if rounds_down else (count + 1) // 2
