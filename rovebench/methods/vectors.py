"""Taking vectors from any embedder, and refusing what cannot be scored."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rovebench.errors import InputError
from rovebench.methods.interface import Embedder
from rovebench.methods.networks.hardware import callers_random_state
from rovebench.methods.photos import Photos


def vectors_of(embedder: Embedder, photos: Photos) -> NDArray[np.floating]:
    with callers_random_state():  # or training would depend on what is scored between epochs
        given: Any = embedder.embed(photos)
    if hasattr(given, "detach"):  # a tensor, perhaps on a GPU or of a type that NumPy lacks
        given = given.detach().float().cpu()
    vectors = np.asarray(given)
    if vectors.dtype.kind not in "fiub" or vectors.ndim != 2 or len(vectors) != len(photos):
        raise InputError(
            f"{type(embedder).__name__}.embed gave shape {vectors.shape} and type {vectors.dtype} "
            f"for {len(photos)} photos. It must give one row of numbers for each."
        )
    return vectors if vectors.dtype in (np.float32, np.float64) else vectors.astype(np.float32)


def vectors_one_by_one(embedder: Embedder, photos: Photos) -> NDArray[np.floating]:
    """Refuse an embedder that looks at the other photos, an edge that no user could have."""
    vectors = vectors_of(embedder, photos)
    if np.isfinite(vectors).all() and differ(vectors_of(embedder, photos[-1:]), vectors[::-1]):
        raise InputError(
            "A photo's vector changes when it is embedded alone. Take means and scales from the "
            "training photos, put modules in eval mode, and draw nothing at random."
        )
    return vectors


def differ(first_rows: np.ndarray, vectors: np.ndarray) -> bool:
    """Say whether some rows, computed again, moved by more than rounding in bf16 could explain."""
    if first_rows.shape[1] != vectors.shape[1]:
        return True
    gap = np.linalg.norm(first_rows - vectors[: len(first_rows)], axis=1).max()
    spread = np.sqrt(vectors.var(axis=0).sum())
    return not gap <= 0.1 * spread + 1e-2 * np.linalg.norm(vectors[0])
