"""Continuous traits of a set of taxa."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class TraitMatrix:
    """One row of values for each taxon. NaN marks a missing value."""

    taxa: tuple[str, ...]
    values: NDArray[np.float64]
