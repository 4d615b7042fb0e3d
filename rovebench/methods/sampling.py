"""Class-balanced batches: a few photos of each species drawn."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


class BalancedSampler:
    def __init__(self, labels: Sequence[int], *, with_replacement: bool, each: int = 2) -> None:
        order = np.argsort(labels, kind="stable")
        self._photos = np.split(
            order, np.unique(np.asarray(labels)[order], return_index=True)[1][1:]
        )
        self._with_replacement, self._each = with_replacement, each

    def draw(self, batch_size: int, rng: np.random.Generator) -> NDArray[np.int64]:
        """Return positions in `labels`. Each run of `each` is of one species, drawn uniformly."""
        species = rng.integers(len(self._photos), size=batch_size // self._each).repeat(self._each)
        batch = np.empty(len(species), dtype=np.int64)
        for label, count in zip(*np.unique(species, return_counts=True), strict=True):
            photos = self._photos[label]
            if self._with_replacement:
                batch[species == label] = rng.choice(photos, count)
            else:
                # A photo comes twice only once its species has run out of others.
                distinct = rng.choice(photos, min(count, len(photos)), replace=False)
                batch[species == label] = np.resize(distinct, count)
        return batch
