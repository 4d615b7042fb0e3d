"""Writing a folder: one run at a time, and with nothing half-made left in it."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock, Timeout

from rovebench.errors import InputError
from rovebench.files import writing

LOCK_FILE = ".lock"
_STAGING_PREFIX = ".partial-"

_held: ContextVar[frozenset[Path]] = ContextVar("held_folders", default=frozenset())


@contextmanager
def alone_in(folder: Path) -> Iterator[None]:
    """Make the folder, and refuse other runs there until the block or the process ends.

    Blocks may nest. A folder that was made here and stays empty is removed again.
    """
    real = Path(os.path.realpath(folder))
    if real in _held.get():
        yield
        return
    missing = [path for path in (real, *real.parents) if not os.path.lexists(path)]
    if not (nearest := missing[-1].parent if missing else real).is_dir():
        raise InputError(f"{nearest} is a file. Give a folder for the results.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"You may not write in {nearest}. Give the results another folder.")
    with ExitStack() as undo:
        for path in reversed(missing):
            path.mkdir(exist_ok=True)
            undo.callback(_remove_if_empty, path)
        try:
            undo.enter_context(FileLock(real / LOCK_FILE, blocking=False))
        except Timeout:
            raise InputError(
                f"Another run is writing to {folder}. Wait for it, or give another folder."
            ) from None
        undo.callback(_unlink, real / LOCK_FILE)  # while it is held, or two could lock one each
        undo.callback(_held.reset, _held.set(_held.get() | {real}))
        yield


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """Yield a hidden folder in `folder`, in which to make what is then moved into place."""
    with alone_in(folder):
        for left_by_killed_run in folder.glob(f"{_STAGING_PREFIX}????????"):
            shutil.rmtree(left_by_killed_run, ignore_errors=True)
        with (
            TemporaryDirectory(dir=folder, prefix=_STAGING_PREFIX) as staged,
            writing(folder, by_way_of=Path(staged)),
        ):
            yield Path(staged)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _unlink(lock: Path) -> None:
    with suppress(OSError):  # Windows keeps an open file
        if not lock.stat().st_size:  # or else it is a file of the user's
            lock.unlink()
