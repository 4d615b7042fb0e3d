"""What a frozen model makes of a photo, kept for every later seed, split and command."""

import logging
import shutil
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
from filelock import FileLock

from rovebench.cache import cache_folder
from rovebench.files import replacing
from rovebench.methods.photos import Photos

logger = logging.getLogger(__name__)

_FORMAT_VERSION = 1
_PHOTOS_AT_ONCE = 256  # an interrupted run loses no more than these
_LEAST_FREE_BYTES = 2**30  # results need the disk more than the cache does


def cached_features(
    model: str, photos: Photos, compute: Callable[[Photos], np.ndarray]
) -> np.ndarray:
    """Return a row for each photo, and compute only those that the model has not met."""
    folder = cache_folder() / f"features-v{_FORMAT_VERSION}" / model
    starts = range(0, len(photos), _PHOTOS_AT_ONCE)
    some = (photos[start : start + _PHOTOS_AT_ONCE] for start in starts)
    return np.concatenate([_features(folder, batch, compute) for batch in some])


def _features(folder: Path, photos: Photos, compute: Callable[[Photos], np.ndarray]) -> np.ndarray:
    files = [folder / digest[:2] / f"{digest}.npy" for digest in photos.digests]
    found = [_stored(file) for file in files]
    if any(row is None for row in found):
        with ExitStack() as stack:
            # Trials that start together ask for the same photos: one computes, the others wait.
            with suppress(OSError):
                stack.enter_context(FileLock(f"{files[0].parent}.lock"))
            found = [
                _stored(f) if row is None else row for f, row in zip(files, found, strict=True)
            ]
            if missing := [place for place, row in enumerate(found) if row is None]:
                computed = compute(photos[missing])
                _store([files[place] for place in missing], computed)
                for place, row in zip(missing, computed, strict=True):
                    found[place] = row
    photos.count_as_used()
    return np.array(found)


def _stored(file: Path) -> np.ndarray | None:
    try:
        return np.load(file, allow_pickle=False)
    except (OSError, ValueError, EOFError):  # absent or damaged: it is computed again
        return None


def _store(files: list[Path], rows: np.ndarray) -> None:
    try:
        if shutil.disk_usage(cache_folder()).free > _LEAST_FREE_BYTES:
            for file, row in zip(files, rows, strict=True):
                with replacing(file) as partial, partial.open("wb") as opened:
                    np.save(opened, row, allow_pickle=False)
    except OSError as error:
        logger.debug("The features are not cached: %s", error)
