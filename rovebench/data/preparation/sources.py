"""The photos that a step starts from, and the files that travel with them."""

import logging
import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from rovebench.data.folders import contents, is_photo
from rovebench.data.layout import Layout, find_layout
from rovebench.data.manifest import read_manifest
from rovebench.data.masks import MASKS_FOLDER, find_masks, mask_names, masks_folder
from rovebench.data.preparation.claims import require_finished
from rovebench.data.preparation.output import (
    RECORDS_FOLDER,
    Job,
    Made,
    copying,
    stamp_of,
)
from rovebench.data.preparation.sheets import as_csv
from rovebench.data.problems import Problems
from rovebench.errors import InputError, listing

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    layout: Layout
    photos: Mapping[str, Path]  # by the path that each has in the output folder
    masks: Mapping[str, Path]
    manifest: bytes | None  # for the output folder

    @property
    def path(self) -> Path:
        return self.layout.manifest or self.layout.root

    def companions(self, *, leave_out: Path | None = None) -> list[Job]:
        jobs = companions(self.layout, leave_out=leave_out)
        if self.manifest:
            made = Made({"manifest.csv": self.manifest})
            jobs.append(Job(stamp_of(self.manifest), lambda: made))
        return jobs


def companions(layout: Layout, *, leave_out: Path | None = None) -> list[Job]:
    """Copy the tree, the taxonomy and `dataset.yaml`."""
    files = (layout.tree, layout.taxonomy, layout.properties)
    return [copying(file, file.name) for file in files if file and file != leave_out]


def read_source(path: Path, out: Path, masks: Path | None = None) -> Source:
    """List a manifest's photos, or all those in a folder, whether it is a dataset or not."""
    problems = Problems()
    layout = find_layout(path, problems)
    root = layout.root
    require_finished(root)
    masks = masks or masks_folder(root)
    if masks and not masks.is_dir():
        raise InputError(f"--masks {masks} is not a folder. Give the one that holds the masks.")
    for folder in filter(None, [None if layout.manifest else root, masks]):
        if out.resolve().is_relative_to(folder.resolve()):
            raise InputError(
                f"--out {out} lies in {folder}, which is never changed. Give a folder beside it."
            )

    manifest = None
    if layout.manifest:
        photos, manifest = _from_manifest(layout.manifest, root, problems)
    else:
        passed_over = [root / RECORDS_FOLDER, masks_folder(root), masks]
        names = list(files_under(root, {folder.resolve() for folder in passed_over if folder}))
        photos = {name: root / name for name in names if is_photo(name)}
        if others := [name for name in names if "/" in name and name not in photos]:
            problems.warnings.append(
                f"Files without the suffix of a photo are left out of {root}: {listing(others)}."
            )
    if not photos and not problems.errors:
        problems.errors.append(f"Found no photos in {path}. Give a folder of photos or a manifest.")
    problems.log_and_raise()
    return Source(layout, photos, _matched_masks(masks, photos) if masks else {}, manifest)


def files_under(root: Path, passed_over: Collection[Path] = ()) -> Iterator[str]:
    """Yield the relative path of every file, following links but never in a circle."""
    queue = [(root, {*passed_over, *root.resolve().parents})]
    for folder, above in queue:
        if (real := folder.resolve()) not in above:
            for item in contents(folder):
                if item.is_dir():
                    queue.append((Path(item), above | {real}))
                else:
                    yield Path(item).relative_to(root).as_posix()


def _from_manifest(path: Path, root: Path, problems: Problems) -> tuple[dict[str, Path], bytes]:
    photos: dict[str, Path] = {}
    rows = []
    for entry in read_manifest(path, root, problems):
        name = "/".join(part for part in entry.id.split("/") if part != os.pardir)
        if name.partition("/")[0].lower() in (MASKS_FOLDER, RECORDS_FOLDER):
            name = f"images/{name}"
        if name in photos:
            problems.errors.append(
                f"{path} lists {photos[name]} and {root / entry.id}, which would both become "
                f"{name}. Move the manifest to a folder above all its photos."
            )
        photos[name] = root / entry.id
        rows.append([f"./{name}", entry.species, entry.genus, entry.split])
    return photos, as_csv(["path", "species", "genus", "split"], rows)


def _matched_masks(folder: Path, photos: Collection[str]) -> dict[str, Path]:
    masks = find_masks(folder, photos)
    files = {folder / name for name in files_under(folder) if is_photo(name)}
    if unused := sorted(files - set(masks.values())):
        photo, name = next(iter(mask_names(photos).items()))
        message = (
            f"These masks belong to no photo: {listing(unused, 5)}. The mask of {photo} would be "
            f"{folder / name}."
        )
        if not masks:
            raise InputError(f"{message} Name and place them so.")
        logger.warning("%s", message)
    return masks
