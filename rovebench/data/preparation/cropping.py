"""Cutting specimens out of tray photos."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rovebench.data.images import background_colour, load_photo
from rovebench.data.preparation.folder_record import filling, require_outside
from rovebench.data.preparation.inselect import SUFFIX, Tray, read_tray
from rovebench.data.preparation.output import Made, PhotoWork, Run, stamp_of
from rovebench.data.preparation.pixels import encoded, turned
from rovebench.data.preparation.sheets import write_csv
from rovebench.data.preparation.sources import companions, files_under
from rovebench.data.problems import Problems
from rovebench.data.reading.folders import is_photo
from rovebench.data.reading.layout import find_layout
from rovebench.errors import InputError, listing
from rovebench.names import name_key, species_keys, spelling_key

logger = logging.getLogger(__name__)

_UNLABELLED = "unlabelled"
_NOT_IN_FILE_NAMES = re.compile(r'[\x00-\x1f<>:"/\\|?*\ud800-\udfff]|^\.')
# Of a tray's photo, of Inselect's thumbnail of it, and of the crops that Inselect exports.
_TRAY_ENDING = re.compile(r"(_thumbnail|_crops/[^/]+)?\.\w+$")
_LONGEST_NAME = 200  # in bytes
_TRAYS_AT_ONCE = 2  # a scan can take a gigabyte


@dataclass(frozen=True)
class Cropped:
    trays: int
    images: int
    species: int
    unlabelled: int
    reused: int
    skipped: list[str]


def crop_trays(path: Path, run: Run, *, label_field: str | None = None) -> Cropped:
    """Crop every box of one Inselect document, or of all those in a folder."""
    root = path if path.is_dir() else path.parent
    problems = Problems()
    trays = _read_trays(path, root, run.out, problems)
    skipped = []
    if run.skip_unreadable and trays:
        skipped, problems.errors = problems.errors, []
        problems.warnings += [f"Skipped: {fault}" for fault in skipped]
    labels = {name: [box.species(label_field) for box in trays[name].boxes] for name in trays}
    folders = _folders({label for each in labels.values() for label in each}, path, problems)
    _report_unlabelled(trays, labels, label_field, problems)
    layout = find_layout(root, problems)
    problems.log_and_raise()

    require_outside(run.out, [tray.photo for tray in trays.values()])
    crops, jobs = {}, {}
    for name, tray in trays.items():
        stem = name[: -len(SUFFIX)]
        crops[name] = [
            f"{folders[label]}/{stem}_{number:03}.png"
            for number, label in enumerate(labels[name], 1)
        ]
        stamp = stamp_of(tray.photo, crops[name], [(box.rect, box.rotation) for box in tray.boxes])
        jobs[name] = PhotoWork(stamp, partial(_cut, root / name, tray, crops[name]))

    with filling(run, path, {"command": "crop", "--label-field": label_field}) as output:
        everything = [*jobs.values(), *companions(layout)]
        notes = output.complete(everything, "Cropping", threads=_TRAYS_AT_ONCE)
        done = [name for name in trays if jobs[name].stamp in notes]
        fields = sorted(
            {field for name in done for box in trays[name].boxes for field in box.fields}
        )
        rows = [
            [crop, name, number, box.rotation, *map(box.fields.get, fields)]
            for name in done
            for number, (crop, box) in enumerate(
                zip(crops[name], trays[name].boxes, strict=True), 1
            )
        ]
        header = ["path", "document", "box", "turned", *fields]
        write_csv(output.records / "specimens.csv", header, rows)
    used = [folders[label] for name in done for label in labels[name]]
    return Cropped(
        trays=len(done),
        images=len(used),
        species=len(set(used) - {_UNLABELLED}),
        unlabelled=used.count(_UNLABELLED),
        reused=sum(len(crops[name]) for name in done if jobs[name].stamp in output.reused),
        skipped=skipped + output.skipped,
    )


def _read_trays(path: Path, root: Path, out: Path, problems: Problems) -> dict[str, Tray]:
    if not path.exists():
        raise InputError(f"{path} does not exist. Give an Inselect document or a folder of them.")
    files = list(files_under(path, {out.resolve()})) if path.is_dir() else [path.name]
    names = [name for name in files if name.lower().endswith(SUFFIX)]
    if not names:
        raise InputError(
            f"Found no {SUFFIX} document in {path}. Open each tray's photo in Inselect, box the "
            "specimens, and save."
        )
    boxed = {name[: -len(SUFFIX)].lower() for name in names}
    if unboxed := [
        name for name in files if is_photo(name) and _TRAY_ENDING.sub("", name.lower()) not in boxed
    ]:
        problems.warnings.append(
            f"Photos in {root} without a document are left out: {listing(unboxed)}. Box them in "
            "Inselect, and save."
        )
    trays = {}
    for name in names:
        with problems.collecting():
            trays[name] = read_tray(root / name)
    if empty := [name for name, tray in trays.items() if not tray.boxes]:
        faults = problems.errors if len(empty) == len(trays) else problems.warnings
        faults.append(f"Documents in {root} without boxes: {listing(empty)}. Box them in Inselect.")
    return {name: tray for name, tray in trays.items() if tray.boxes}


def _folders(labels: Iterable[str], path: Path, problems: Problems) -> dict[str, str]:
    """Give each label its folder: the same one for all spellings of a species."""
    spelling: dict[str, str] = {}
    folders, sharing = {}, defaultdict(set)
    for label, key in sorted(species_keys(labels).items()):
        first = spelling.setdefault(key, label)
        name = _NOT_IN_FILE_NAMES.sub("-", first).replace(" ", "_").rstrip(".")
        folders[label] = f"images/{name}" if name_key(name) else _UNLABELLED
        if name_key(name):
            sharing[spelling_key(name)].add(first)
        if len(name.encode()) > _LONGEST_NAME:
            problems.errors.append(
                f"{path}: {label[:60]}... is too long for a species. Shorten it."
            )
    problems.errors += [
        f"{path}: the labels {listing(map(repr, sorted(same)))} would share a folder. Write one "
        "species one way, and tell two apart by letters or digits."
        for same in sharing.values()
        if len(same) > 1
    ]
    return folders


def _report_unlabelled(
    trays: Mapping[str, Tray],
    labels: Mapping[str, Sequence[str]],
    field: str | None,
    problems: Problems,
) -> None:
    lacking = [
        f"{name} box {number}"
        for name in trays
        for number, label in enumerate(labels[name], 1)
        if not name_key(label)
    ]
    fields = sorted({name for tray in trays.values() for box in tray.boxes for name in box.fields})
    present = f"The boxes have the fields {listing(fields)}" if fields else "No box has any field"
    if field and lacking and len(lacking) == sum(map(len, labels.values())):
        problems.errors.append(f"No box has a field {field!r}. {present}. Mend --label-field.")
    elif lacking:
        problems.warnings.append(
            f"Boxes without a species go to the folder {_UNLABELLED}: {listing(lacking, 5)}. "
            f"{present}. Fill in scientificName in Inselect, or give --label-field."
        )


def _cut(document: Path, tray: Tray, names: Sequence[str]) -> Made:
    photo = load_photo(tray.photo)
    files = {}
    for number, (name, box) in enumerate(zip(names, tray.boxes, strict=True), 1):
        left, top, right, bottom = box.pixels(photo.size)
        if left >= right or top >= bottom:
            raise InputError(
                f"{document}, box {number}: it holds no pixel of the photo. Delete it in Inselect."
            )
        crop = photo.crop((left, top, right, bottom))
        files[name] = encoded(turned(crop, box.rotation, background_colour(crop)), name)
    return Made(files)
