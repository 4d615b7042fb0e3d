"""One vector for each photo."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Embeddings:
    """Row i of `vectors` embeds the photo `ids[i]`, which shows the species `labels[i]`."""

    vectors: NDArray[np.floating]
    labels: tuple[str, ...]
    ids: tuple[str, ...] | None = None
