"""The photos that a step starts from, and the files that travel with them."""

import logging
import os
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from rovebench.data.images import HEIF_SUFFIXES
from rovebench.data.masks import MASKS_FOLDER, find_masks, mask_names, masks_folder
from rovebench.data.preparation.folder_record import require_finished, require_outside
from rovebench.data.preparation.output import (
    RECORDS_FOLDER,
    Made,
    Notes,
    Output,
    PhotoWork,
    copying,
    digest_of,
    stamp_of,
    written_in,
)
from rovebench.data.preparation.sheets import as_csv
from rovebench.data.problems import Problems
from rovebench.data.published.installation import dataset_path
from rovebench.data.reading.folders import Entry, contents, is_photo
from rovebench.data.reading.layout import Layout, find_layout
from rovebench.data.reading.manifest import manifest_rows, read_manifest
from rovebench.data.reading.properties import read_properties
from rovebench.errors import InputError, listing

logger = logging.getLogger(__name__)

_Rows = dict[str, Entry]


@dataclass(frozen=True)
class Source:
    layout: Layout
    photos: Mapping[str, Path]  # by the path that each has in the output folder
    masks: Mapping[str, Path]
    rows: Mapping[str, Entry]  # of the output's manifest, by photo
    corrected: Collection[str] = ()  # photos whose mask was edited after a step wrote it
    outdated: Collection[str] = ()  # photos whose mask was made for another, and is left out

    @property
    def path(self) -> Path:
        return self.layout.manifest or self.layout.root

    def complete(
        self,
        output: Output,
        jobs: Mapping[str, PhotoWork],
        others: Sequence[PhotoWork],
        doing: str,
        *,
        threads: int = 8,
    ) -> dict[str, Notes]:
        """Do each photo's job and the others. Return the notes of each photo that was done."""

        def jobs_for(photos: Collection[str]) -> list[PhotoWork]:
            chosen = [*(jobs[name] for name in photos), *others]
            if self.rows:
                header, *rows = manifest_rows([self.rows[name] for name in photos])
                table = as_csv(header, rows)
                chosen.append(PhotoWork(stamp_of(table), lambda: Made({"manifest.csv": table})))
            return chosen

        notes = output.complete(jobs_for(jobs), doing, threads=threads)
        done = {name: notes[job.stamp] for name, job in jobs.items() if job.stamp in notes}
        if output.skipped and self.rows:  # the manifest must not list those
            Output(output.run).complete(jobs_for(done), doing)
        return done

    def saved_names(self) -> dict[str, str]:
        """Return the name of each photo once it is altered. HEIC cannot be written."""
        stems = Counter(PurePosixPath(name.casefold()).with_suffix("") for name in self.photos)
        names = {name: name for name in self.photos}
        for name in self.photos:
            if name.lower().endswith(HEIF_SUFFIXES):
                is_alone = stems[PurePosixPath(name.casefold()).with_suffix("")] == 1
                names[name] = f"{name.rpartition('.')[0] if is_alone else name}.jpg"
        return names

    def renamed(self, names: Mapping[str, str]) -> "Source":
        return Source(
            self.layout,
            {names[name]: path for name, path in self.photos.items()},
            {names[name]: path for name, path in self.masks.items()},
            {names[name]: replace(row, id=f"./{names[name]}") for name, row in self.rows.items()},
            [names[name] for name in self.corrected],
            [names[name] for name in self.outdated],
        )

    def warn_if_published(self) -> None:
        """For a step that alters pixels. The setting stays, as it holds the protocol's split."""
        path = self.layout.properties
        if path and (published := read_properties(path).published):
            logger.warning(
                "The copy keeps the name and split of %s, but its photos are altered, so its "
                "scores cannot be compared with published ones.",
                published.name,
            )


def companions(layout: Layout, *, leave_out: Path | None = None) -> list[PhotoWork]:
    """Copy the tree, the taxonomy and `dataset.yaml`."""
    files = (layout.tree, layout.taxonomy, layout.properties)
    return [copying(file, file.name) for file in files if file and file != leave_out]


def read_source(path: Path, out: Path, masks: Path | None = None) -> Source:
    """List a manifest's photos, or all those in a folder, whether it is a dataset or not."""
    problems = Problems()
    layout = find_layout(dataset_path(path), problems)
    root = layout.root
    require_finished(root)
    own_masks = masks_folder(root)
    masks = masks or own_masks
    if masks and not masks.is_dir():
        raise InputError(f"--masks {masks} is not a folder. Give the one that holds the masks.")
    for folder in filter(None, [None if layout.manifest else root, masks]):
        if out.resolve().is_relative_to(folder.resolve()):
            raise InputError(
                f"--out {out} lies in {folder}, which is never changed. Give a folder beside it."
            )
    require_outside(out, [masks])
    if masks and own_masks and masks.resolve() != own_masks.resolve():
        problems.warnings.append(f"The masks in {own_masks} are not used, as --masks is given.")

    rows: _Rows = {}
    if layout.manifest:
        photos, rows = _from_manifest(layout.manifest, root, problems)
    else:
        passed_over = [root / RECORDS_FOLDER, own_masks, masks]
        names = list(files_under(root, {folder.resolve() for folder in passed_over if folder}))
        photos = {name: root / name for name in names if is_photo(name)}
        if others := [name for name in names if "/" in name and name not in photos]:
            problems.warnings.append(
                f"Files without the suffix of a photo are left out of {root}: {listing(others)}."
            )
    if not photos and not problems.errors:
        problems.errors.append(f"Found no photos in {path}. Give a folder of photos or a manifest.")
    problems.log_and_raise()
    found = _matched_masks(masks, photos) if masks else {}
    require_outside(out, [*photos.values(), *found.values()])
    source = Source(layout, photos, found, rows)
    return _with_history(source, masks) if masks else source


def _with_history(source: Source, folder: Path) -> Source:
    """Compare masks with what a step wrote: a crop's name passes to another when a box goes."""
    home = folder.resolve().parent
    written = written_in(home)
    corrected, outdated = [], []
    for name, mask in source.masks.items() if written else ():
        made = written.get(folder.resolve() / mask.relative_to(folder))
        # Beside its mask, a photo can only have been retouched.
        if (
            made
            and home != source.layout.root
            and digest_of(source.photos[name]) not in made.photos
        ):
            outdated.append(name)
        elif not made or digest_of(mask) != made.digest:
            corrected.append(name)
    if outdated:
        logger.warning(
            "These photos have changed since their masks in %s were made, so those are not used: "
            "%s. If they still fit, copy the masks to a folder of their own and give that.",
            *(folder, listing(outdated, 5)),
        )
    masks = {name: source.masks[name] for name in sorted(source.masks.keys() - outdated)}
    return replace(source, masks=masks, corrected=corrected, outdated=outdated)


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


def _from_manifest(path: Path, root: Path, problems: Problems) -> tuple[dict[str, Path], _Rows]:
    photos: dict[str, Path] = {}
    rows: _Rows = {}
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
        rows[name] = replace(entry, id=f"./{name}")
    return photos, rows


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
