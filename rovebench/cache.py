"""The folder of things that rovebench can make again, and how entries get into it."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from rovebench.files import writing


def cache_folder() -> Path:
    if chosen := os.environ.get("ROVEBENCH_CACHE"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rovebench"


def cached(name: str, fill: Callable[[Path], None]) -> Path:
    """Return the entry of this name, which one process fills, whole or not at all."""
    entry = cache_folder() / name
    entry.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{entry}.lock"):
        if not entry.exists():
            partial = Path(f"{entry}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            with writing(entry, by_way_of=partial):
                fill(partial)
            partial.rename(entry)
    return entry
