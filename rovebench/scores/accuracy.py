"""How often a classifier is right, and how often guessing would be."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from rovebench.data.dataset import PhotoSet
from rovebench.embeddings import Embeddings
from rovebench.names import spelling_key

TOPS = {"top_1": 1, "top_5": 5}
_SIGNIFICANCE = 0.01


def class_names(photos: PhotoSet, rank: str | None) -> list[str]:
    names = photos.genera.values() if rank == "genus" else photos.species
    return sorted(set(names), key=spelling_key)


def accuracy(logits: Embeddings, classes: Sequence[str]) -> dict[str, float]:
    """Tied classes share their places, so that a constant output scores as a blind guess."""
    number = {name: at for at, name in enumerate(classes)}
    values = logits.vectors
    own = values[np.arange(len(values)), [number[name] for name in logits.labels]][:, None]
    above, tied = (values > own).sum(axis=1), (values == own).sum(axis=1)
    return {name: float(np.clip((top - above) / tied, 0, 1).mean()) for name, top in TOPS.items()}


def chance_accuracy(labels: Sequence[str]) -> dict[str, float]:
    """Return the most that a classifier can score without looking: it names the commonest."""
    counts = sorted(Counter(labels).values(), reverse=True)
    return {name: sum(counts[:top]) / len(labels) for name, top in TOPS.items()}


def beats_chance(top_1: float, chance: float, photos: int) -> bool:
    """Seeds share their test photos, so the evidence is that of one set of photos."""
    from scipy.stats import binom

    return bool(binom.sf(round(top_1 * photos) - 1, photos, chance) < _SIGNIFICANCE)
