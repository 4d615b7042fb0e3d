"""Turning what the makers give into an ordinary dataset's folder, once."""

import csv
import logging
import shutil
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock, Timeout

from rovebench.cache import cache_folder
from rovebench.data.archives import is_archive, unpack
from rovebench.data.catalogue import CHECKSUMS, PUBLISHED, Published, is_published, published_named
from rovebench.data.published.download import download, has_checksum
from rovebench.data.published.releases import READERS, Release
from rovebench.data.reading.folders import contents
from rovebench.data.reading.survey import survey_dataset
from rovebench.errors import InputError
from rovebench.files import writing
from rovebench.phylo.io.tree_files import read_tree

logger = logging.getLogger(__name__)


def dataset_path(location: str | Path) -> Path:
    """Return a path as it is, and for a published dataset's name its folder, fetched if need be."""
    if is_published(location):
        return install(location)
    path = Path(location)
    if str(location).lower() in PUBLISHED and not (path / "dataset.yaml").exists():
        logger.warning(
            "%s is read as an ordinary folder. For the published dataset with the paper's split, "
            "run `rovebench data fetch %s --from %s`, then move the folder away.",
            *(path.absolute(), str(location).lower(), location),
        )
    return path


def install(name: str | Path, sources: Sequence[Path] = (), *, again: bool = False) -> Path:
    """Return the dataset's folder, made from `sources`, or else from its downloads.

    An earlier one is kept unless there are sources or `again` is set. Then it is made anew, and
    lends its photos or its tree if the new files have none.
    """
    dataset = published_named(name)
    folder = cache_folder() / "published" / dataset.name
    if folder.exists() and not sources and not again:
        return folder
    downloads = cache_folder() / "downloads" / dataset.name
    downloads.mkdir(parents=True, exist_ok=True)  # so that it is there to put files in
    folder.parent.mkdir(exist_ok=True)
    lock = FileLock(f"{folder}.lock")
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        logger.info("Waiting for another process that fetches %s.", dataset.name)
        held = lock.acquire()
    with held:
        if sources or not folder.exists() or again:
            work = Path(f"{folder}.partial")
            shutil.rmtree(work, ignore_errors=True)
            try:
                with writing(folder, by_way_of=work):
                    _write(dataset, _release(dataset, sources, downloads, folder, work), work)
                if folder.exists():
                    _require_no_worse(work / "ready", folder)
                    folder.rename(work / "earlier")
                (work / "ready").rename(folder)
            finally:
                shutil.rmtree(work, ignore_errors=True)
    return folder


def _require_no_worse(ready: Path, earlier: Path) -> None:
    def faults(folder: Path) -> str:
        survey = survey_dataset(folder)
        return "\n".join(survey.problems.errors) or survey.cannot_split

    if (found := faults(ready)) and not faults(earlier):
        raise InputError(
            f"The new files cannot be used, so {earlier} stays as it was.\n"
            + found.replace(f"{ready.resolve()}/", "")
        )


def _release(
    dataset: Published, sources: Sequence[Path], downloads: Path, earlier: Path, work: Path
) -> Release:
    places = [source.expanduser().absolute() for source in sources] or [downloads]
    files = [file for at, place in enumerate(places) for file in _files(place, work / str(at))]
    read = READERS[dataset.name]
    release = read(files)
    kept = _walk(earlier) if earlier.exists() else []
    if not release.photos and (release.tree or not sources):
        files += [file for file in kept if file.parent != earlier]
        release = read(files)
    if not release.photos and not sources and dataset.archive:
        files += _files(download(dataset.archive, downloads), work / "download")
        release = read(files)
    if not release.photos:
        raise InputError(
            f"Found no labelled photos of {dataset.name} in {', '.join(map(str, places))}. Get "
            f"{dataset.what_to_get}. Put the archives or folders in {downloads}, or run: "
            f"rovebench data fetch {dataset.name} --from PATH"
        )
    if not release.tree and kept:
        release = read([*files, *(file for file in kept if file.parent == earlier)])
    if dataset.tree and not release.tree:
        tree = downloads / dataset.tree.name
        try:
            release = read([*files, tree if tree.exists() else download(dataset.tree, downloads)])
        except InputError as error:
            logger.warning("%s", error)  # the photos are of use without it
    if release.tree:
        read_tree(release.tree)  # so that a fault is named in the user's own file
    return release


def _files(place: Path, work: Path) -> list[Path]:
    """List the files at a place, and those in the archives that lie directly in it."""
    if not place.exists():
        raise InputError(f"{place} does not exist. Give --from an archive, a folder or a file.")
    files = _walk(place) if place.is_dir() else [place]
    unpacked = []
    for file in files:
        if place not in (file, file.parent):
            continue
        if (checksum := CHECKSUMS.get(file.name)) and not has_checksum(file, checksum):
            logger.warning("%s is not the makers' file of that name (%s).", file, checksum)
        if is_archive(file):
            logger.info("Unpacking %s", file)
            unpack(file, work / file.name)
            unpacked += _walk(work / file.name)
    return files + unpacked


def _walk(root: Path) -> list[Path]:
    files: list[Path] = []
    folders, seen = [root], set()
    for folder in folders:
        if (real := folder.resolve()) not in seen:
            seen.add(real)
            for item in contents(folder):
                (folders if item.is_dir() else files).append(Path(item))
    return files


def _write(dataset: Published, release: Release, work: Path) -> None:
    ready = work / "ready"
    for name, photos in release.photos.items():
        if name.startswith(".") or not name.strip():
            raise InputError(f"{name!r} is no class of {dataset.name}. Get the makers' own files.")
        folder = ready / release.split_of[name] / name
        folder.mkdir(parents=True)
        for number, photo in enumerate(dict.fromkeys(photos)):
            target = folder / photo.name
            if target.exists():  # Cars196 numbers its training and test photos each from 1
                target = folder / f"{photo.stem}-{number}{photo.suffix}"
            if photo.is_relative_to(work):
                photo.rename(target)
            else:
                shutil.copyfile(photo, target)
    if release.tree:
        shutil.copyfile(release.tree, ready / f"phylogeny{release.tree.suffix}")
    if release.taxonomy:
        rows = [{"species": name, **taxa} for name, taxa in sorted(release.taxonomy.items())]
        with (ready / "taxonomy.csv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
    (ready / "dataset.yaml").write_text(
        f"format_version: 1\npublished: {dataset.name}\nflip: {dataset.flip}\n", "utf-8"
    )
