"""Unpacking an archive without trusting it."""

import lzma
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from gzip import BadGzipFile
from pathlib import Path, PureWindowsPath
from typing import IO, NamedTuple

from rovebench.errors import InputError
from rovebench.files import writing

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
_MOST_MEMBERS = 500_000
_MOST_DEPTH = 32
# Photos are compressed already, so a sound archive unpacks to little more than its own size.
_MOST_GROWTH, _ALWAYS_ALLOWED = 20, 100_000_000
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, BadGzipFile, zlib.error, lzma.LZMAError, EOFError)


class _Member(NamedTuple):
    name: str
    size: int
    is_folder: bool
    is_file: bool
    open: Callable[[], IO[bytes] | None]


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(ARCHIVE_SUFFIXES)


def unpack(archive: Path, folder: Path, wanted: Callable[[Path], object] = bool) -> None:
    """Write the wanted files below `folder`, without owners or modes, or refuse the archive."""
    most_bytes = _MOST_GROWTH * archive.stat().st_size + _ALWAYS_ALLOWED
    total = 0
    folder.mkdir(parents=True, exist_ok=True)
    try:
        for count, member in enumerate(_members(archive), start=1):
            total += member.size
            path = PureWindowsPath(member.name)  # it knows both kinds of slash, and drives
            target, fault = folder.joinpath(*path.parts), ""
            if total > most_bytes or count > _MOST_MEMBERS:
                fault = f"it holds over {most_bytes:,} bytes or {_MOST_MEMBERS:,} files"
            elif path.anchor or ".." in path.parts:
                fault = f"{member.name!r} leads out of its folder"
            elif len(path.parts) > _MOST_DEPTH:
                fault = f"it nests more than {_MOST_DEPTH} folders"
            elif not member.is_folder and not member.is_file and wanted(target):
                fault = f"{member.name!r} is a link or a device"
            if fault:
                raise InputError(
                    f"{archive} is not unpacked, as {fault}. Get the makers' own file or, if you "
                    "trust this one, unpack it yourself and give the folder."
                )
            if member.is_file and wanted(target) and (source := member.open()):
                target.parent.mkdir(parents=True, exist_ok=True)
                with source, writing(target), target.open("wb") as output:
                    shutil.copyfileobj(source, output)
    except (*_DAMAGE, RuntimeError) as error:  # the last is a zip's password or unknown method
        cause = str(error).splitlines()[0].rstrip(":.") if str(error) else "it ends early"
        raise InputError(
            f"{archive} cannot be unpacked: {cause}. It may be incomplete: get it again, or "
            "unpack it yourself and give the folder."
        ) from None


def _members(archive: Path) -> Iterator[_Member]:
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            for item in zipped.infolist():
                is_folder = item.filename.endswith(("/", "\\"))
                is_file = not is_folder and not stat.S_ISLNK(item.external_attr >> 16)
                opened = partial(zipped.open, item)
                yield _Member(item.filename, item.file_size, is_folder, is_file, opened)
    else:
        with tarfile.open(archive) as tar:
            for entry in tar:
                extracted = partial(tar.extractfile, entry)
                yield _Member(entry.name, entry.size, entry.isdir(), entry.isfile(), extracted)
