"""The state of a long computation, kept in a file so that a stopped run can continue."""

import hashlib
import json
import logging
import time
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from rovebench.files import replacing
from rovebench.phylo.posterior.settings import InferenceSettings
from rovebench.phylo.traits import TraitMatrix

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
SECONDS_BETWEEN_SAVES = 20.0

State = Mapping[str, Any]
"""Arrays, and values that JSON can hold."""


def key_of(matrix: TraitMatrix, settings: InferenceSettings, *more: object) -> str:
    """Return a digest of all that decides a result. `more` are arrays, or what JSON can hold."""
    tree = matrix.constraint
    parts = (
        *(FORMAT_VERSION, version("rovebench")),
        settings.model_dump(exclude={"threads", "time_limit"}),
        *(matrix.taxa, matrix.values, matrix.errors, matrix.weight, matrix.is_plain),
        *((tree.taxa, tree.parents) if tree else ()),
        *more,
    )
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(np.ascontiguousarray(part).data)
            part = part.shape, part.dtype.str
        digest.update(json.dumps(part).encode())
    return digest.hexdigest()


@contextmanager
def checkpointing(
    path: Path | None, key: str
) -> Iterator[tuple[State | None, Callable[[State], None]]]:
    """Yield the state saved under this key, if any, and a function that takes each newer one.

    The newest is saved now and then, and however the block ends. It must not change meanwhile.
    """
    if path is None:
        yield None, lambda state: None
        return
    unsaved: State | None = None
    saved_at = time.monotonic()

    def offer(state: State) -> None:
        nonlocal unsaved, saved_at
        unsaved = state
        if time.monotonic() - saved_at >= SECONDS_BETWEEN_SAVES:
            _save(path, key, state)
            unsaved, saved_at = None, time.monotonic()

    try:
        yield _load(path, key), offer
    finally:
        if unsaved is not None:
            _save(path, key, unsaved)


def _save(path: Path, key: str, state: State) -> None:
    arrays = {name: value for name, value in state.items() if isinstance(value, np.ndarray)}
    values = {name: value for name, value in state.items() if name not in arrays}
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, allow_pickle=False, key=key, values=json.dumps(values), **arrays)


def _load(path: Path, key: str) -> State | None:
    if not path.exists():
        return None
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as saved:
            if saved["key"].item() == key:
                arrays = {name: saved[name] for name in saved if name not in ("key", "values")}
                return arrays | dict(json.loads(saved["values"].item()))
        logger.info("%s is from other data, settings or code, so that step starts afresh.", path)
    except (zipfile.BadZipFile, EOFError, KeyError, ValueError):
        logger.warning("%s is damaged, so that step starts afresh.", path)
    return None
