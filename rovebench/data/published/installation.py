"""Turning what the makers give into an ordinary dataset's folder, once."""

import csv
import logging
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock, Timeout

from rovebench.cache import cache_folder
from rovebench.data.catalogue import (
    CREDIT_FILE,
    KEPT_RECIPE,
    PUBLISHED,
    RECIPE_SUFFIXES,
    Published,
    built_in_names,
    dataset_names,
    is_published,
    recipe_files,
)
from rovebench.data.published.download import download
from rovebench.data.published.releases import READERS, Release
from rovebench.data.published.sources import files_at, walk
from rovebench.data.reading.survey import survey_dataset
from rovebench.errors import InputError
from rovebench.files import warn_once, writing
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
    """Return the folder of a dataset's name or recipe, made from `sources` or else its downloads.

    An earlier one is kept unless there are sources or `again` is set. Then it is made anew; one of
    the paper's lends its photos or its tree if the new files have none.
    """
    name, recipe = _identified(name)
    folder = cache_folder() / "published" / name
    if folder.exists() and not sources and not again:
        kept = folder / KEPT_RECIPE
        if recipe and kept.exists() and recipe.read_bytes() != kept.read_bytes():
            warn_once(
                f"{recipe} has changed since {name} was made. Run: rovebench data fetch {name}"
            )
        return folder
    downloads = cache_folder() / "downloads" / name
    sources = [source.expanduser().absolute() for source in sources]
    downloads.mkdir(parents=True, exist_ok=True)  # so that it is there to put files in
    folder.parent.mkdir(exist_ok=True)
    lock = FileLock(f"{folder}.lock")
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        logger.info("Waiting for another process that fetches %s.", name)
        held = lock.acquire()
    with held:
        if sources or not folder.exists() or again:
            work = Path(f"{folder}.partial")
            shutil.rmtree(work, ignore_errors=True)
            try:
                with writing(folder, by_way_of=work):
                    if recipe:
                        from rovebench.data.published.building import build  # slow to import

                        build(recipe, sources, downloads, work)
                    else:
                        dataset = PUBLISHED[name]
                        _write(dataset, _release(dataset, sources, downloads, folder, work), work)
                if folder.exists():
                    _require_no_worse(work / "ready", folder)
                    folder.rename(work / "earlier")
                (work / "ready").rename(folder)
                if not again:  # `data fetch` prints it as its result
                    logger.info("%s is now in %s\n%s", name, folder, credit_of(folder))
            finally:
                shutil.rmtree(work, ignore_errors=True)
    return folder


def credit_of(folder: Path) -> str:
    """Say whose work an installed dataset is, and on what terms it is given."""
    return (folder / CREDIT_FILE).read_text("utf-8").strip()


def _identified(given: str | Path) -> tuple[str, Path | None]:
    """Return the dataset's name and, unless it is one of the paper's, its recipe."""
    name, file = str(given).strip().lower(), Path(given).expanduser()
    if name in PUBLISHED:
        return name, None
    if recipe := recipe_files().get(name):
        return name, recipe
    if file.suffix.lower() not in RECIPE_SUFFIXES or not file.is_file():
        raise InputError(
            f"{str(given)!r} is no published dataset and no YAML file. Use one of "
            f"{', '.join(dataset_names())}, or a recipe's file."
        )
    name = file.stem.lower()
    if name in built_in_names() or not re.fullmatch(r"\w[\w-]{0,63}", name):
        raise InputError(
            f"{file} cannot name a dataset. Rename it with up to 64 letters, digits, - and _, and "
            f"to none of {', '.join(built_in_names())}."
        )
    return name, file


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
    places = sources or [downloads]
    files = [file for at, place in enumerate(places) for file in files_at(place, work / str(at))]
    read = READERS[dataset.name]
    release = read(files)
    kept = walk(earlier) if earlier.exists() else []
    if not release.photos and (release.tree or not sources):
        files += [file for file in kept if file.parent != earlier]
        release = read(files)
    if not release.photos and not sources and dataset.archive:
        files += files_at(download(dataset.archive, downloads), work / "download")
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
    (ready / CREDIT_FILE).write_text(f"Credit: {dataset.credit}.\n", "utf-8")
    (ready / "dataset.yaml").write_text(
        f"format_version: 1\npublished: {dataset.name}\nflip: {dataset.flip}\n", "utf-8"
    )
