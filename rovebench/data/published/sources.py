"""Listing the files that were downloaded or given, inside archives too."""

import logging
from collections.abc import Callable
from pathlib import Path

from rovebench.data.archives import is_archive, unpack
from rovebench.data.catalogue import CHECKSUMS
from rovebench.data.published.download import has_checksum
from rovebench.data.reading.folders import contents
from rovebench.errors import InputError

logger = logging.getLogger(__name__)


def files_at(place: Path, work: Path, wanted: Callable[[Path], object] = bool) -> list[Path]:
    """List the files at a place, and those in the archives that lie directly in it."""
    if not place.exists():
        raise InputError(f"{place} does not exist. Give --from an archive, a folder or a file.")
    files = walk(place) if place.is_dir() else [place]
    unpacked = []
    for file in files:
        if place not in (file, file.parent):
            continue
        if (checksum := CHECKSUMS.get(file.name)) and not has_checksum(file, checksum):
            logger.warning("%s is not the makers' file of that name (%s).", file, checksum)
        if is_archive(file):
            logger.info("Unpacking %s", file)
            unpack(file, work / file.name, wanted)
            unpacked += walk(work / file.name)
    return files + unpacked


def walk(root: Path) -> list[Path]:
    files: list[Path] = []
    folders, seen = [root], set()
    for folder in folders:
        if (real := folder.resolve()) not in seen:
            seen.add(real)
            for item in contents(folder):
                (folders if item.is_dir() else files).append(Path(item))
    return files
