"""Reading users' text files, and writing files whole or not at all."""

import errno
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rovebench.errors import InputError

MAX_TEXT_BYTES = 256 * 2**20
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def read_text(path: Path) -> str:
    """Return the text of a UTF-8 file, with every kind of line end as a newline."""
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(
                f"{path} is larger than the limit of {MAX_TEXT_BYTES // 2**20} MB for a text "
                "file. Check that it is the right file, or keep only the part that you need."
            )
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} is not UTF-8 text (see byte {error.start}). Save it as plain text in UTF-8; "
            "a spreadsheet calls that 'CSV UTF-8'."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


@contextmanager
def writing(path: Path, *, by_way_of: Path | None = None) -> Iterator[None]:
    """Make an OSError name what could not be written: the system names no file when a disk fills.

    `by_way_of` is a hidden stand-in for `path`, whose name would tell the user nothing.
    """
    try:
        yield
    except OSError as error:
        if error.errno in NO_ROOM:
            failed = Path(error.filename2 or error.filename or path)
            if by_way_of and failed.absolute().is_relative_to(by_way_of.absolute()):
                failed = path / failed.absolute().relative_to(by_way_of.absolute())
            raise OSError(error.errno, os.strerror(error.errno), str(failed)) from error
        raise


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with writing(path, by_way_of=partial):
            yield partial
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def naming(source: Path | str) -> Iterator[None]:
    """Put the name of a file in front of any complaint about its content."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
