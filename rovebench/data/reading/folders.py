"""Finding the photos of a dataset that is laid out in folders."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from rovebench.data.dataset import Split
from rovebench.data.images import HEIF_SUFFIXES, RAW_SUFFIXES
from rovebench.data.problems import Problems
from rovebench.errors import listing
from rovebench.names import genus_of, name_key

SPLIT_NAMES: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}
# Some of these cannot be decoded: such a photo must be named, not passed over.
_PHOTO_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".tif", ".tiff", ".webp", ".bmp", ".gif"),
    *(".avif", ".jp2", ".j2k", ".ppm", ".pgm", ".pbm", ".pnm", ".jxl", ".psd"),
    *HEIF_SUFFIXES,
    *RAW_SUFFIXES,
}
_NOT_SPECIES = ("masks", "preparation")  # what `data segment` writes beside the photos
_RESULT_MARKS = ("summary.json", "tree.nwk")
_CLUTTER = frozenset(
    {"thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "__macosx", "@eadir", "$recycle.bin"}
)


@dataclass(frozen=True)
class Entry:
    """A photo as the layout lists it, before its file is opened."""

    id: str
    species: str
    split: Split | None = None
    genus: str = ""
    specimen: str = ""
    view: str = ""
    columns: Mapping[str, str] = field(default_factory=dict, compare=False)


def contents(folder: Path) -> list[os.DirEntry[str]]:
    """List a folder by name, without what operating systems leave in it."""
    with os.scandir(folder) as items:
        shown = [
            item for item in items if item.name[0] != "." and item.name.lower() not in _CLUTTER
        ]
    return sorted(shown, key=lambda item: item.name)


def find_in_folders(root: Path, problems: Problems) -> list[Entry]:
    """List the photos of `[images/]<species>/` or `[images/]{train,val,test}/<species>/`."""
    walk = _Walk(root, problems)
    folders = [folder for folder in walk.subfolders("") if folder.lower() not in _NOT_SPECIES]
    images = [folder for folder in folders if folder.lower() == "images"]
    if images and not any(_split_of(folder) for folder in folders):
        walk.pass_over(folders, keep=images)
        folders = [species for folder in images for species in walk.subfolders(folder)]

    if split_folders := [folder for folder in folders if _split_of(folder)]:
        walk.pass_over(folders, keep=split_folders)
        labelled = [
            (species, _split_of(folder))
            for folder in split_folders
            for species in walk.subfolders(folder)
        ]
    else:
        labelled = [(folder, None) for folder in folders]

    entries, empty, groups = [], [], []
    for folder, split in labelled:
        found = walk.photos_under(folder)
        entries += [Entry(photo, folder.rpartition("/")[2], split) for photo in found]
        if not found:
            empty.append(folder)
        elif _looks_like_a_group(folder, found):
            groups.append(folder)
    if groups:
        problems.warnings.append(
            f"Each of these folders in {root} is read as one species, but seems to hold several: "
            f"{listing(groups)}. Move the species' folders up, or list the photos in manifest.csv."
        )

    for names, what in [
        (empty, "Folders without photos"),
        (walk.unused_folders, "Folders beside the images or split folders"),
        (walk.result_folders, "Results of `rovebench tree`"),
        (walk.loose_photos, "Photos outside any species folder"),
        (walk.other_files, "Files without the suffix of a photo"),
        (walk.repeated_folders, "Links back to a folder that is already read"),
    ]:
        if names:
            problems.warnings.append(f"{what} are left out of {root}: {listing(names)}.")
    return entries


def photos_anywhere_in(folder: Path, problems: Problems) -> list[Path]:
    """List the photos at any depth, whatever their folders are called."""
    walk = _Walk(folder, problems)
    photos = walk.photos_under("")
    if walk.other_files:
        problems.warnings.append(f"Not photos, so passed over: {listing(walk.other_files, 5)}.")
    return [folder / name for name in photos]


def _split_of(folder: str) -> Split | None:
    return SPLIT_NAMES.get(folder.rpartition("/")[2].lower())


def _looks_like_a_group(folder: str, photos: list[str]) -> bool:
    """Tell whether a folder is a genus that holds species, as in `Apis/Apis mellifera`."""
    name = name_key(folder.rpartition("/")[2])
    inner = {photo[len(folder) + 1 :].rpartition("/")[0].partition("/")[0] for photo in photos}
    return sum(name_key(genus_of(each)) == name for each in inner) > 1


def is_photo(name: str) -> bool:
    return name[name.rfind(".") :].lower() in _PHOTO_SUFFIXES


class _Walk:
    """Lists folders, given relative to the root, and remembers all that it leaves out."""

    def __init__(self, root: Path, problems: Problems) -> None:
        self.root = root
        self.problems = problems
        self.unused_folders: list[str] = []
        self.result_folders: list[str] = []
        self.loose_photos: list[str] = []
        self.other_files: list[str] = []
        self.repeated_folders: list[str] = []
        self._above_species = set(root.parents)

    def subfolders(self, folder: str) -> list[str]:
        self._above_species.add((self.root / folder).resolve())
        folders, files = self._list(folder)
        self.loose_photos += filter(is_photo, files)
        # A figure saved among the results would otherwise make their folder a species.
        results = [
            name
            for name in folders
            if all(os.path.lexists(self.root / name / file) for file in _RESULT_MARKS)
        ]
        self.result_folders += results
        return [name for name in folders if name not in results]

    def pass_over(self, folders: list[str], *, keep: list[str]) -> None:
        self.unused_folders += [folder for folder in folders if folder not in keep]

    def photos_under(self, species_folder: str) -> list[str]:
        photos: list[str] = []
        seen: set[Path] = set()
        queue = [species_folder]
        for folder in queue:
            real = (self.root / folder).resolve()
            if real in seen or real in self._above_species:
                self.repeated_folders.append(folder)
                continue
            seen.add(real)
            folders, files = self._list(folder)
            queue += folders
            for file in files:
                (photos if is_photo(file) else self.other_files).append(file)
        return photos

    def _list(self, folder: str) -> tuple[list[str], list[str]]:
        folders: list[str] = []
        files: list[str] = []
        with self.problems.collecting():
            for item in contents(self.root / folder):
                path = f"{folder}/{item.name}" if folder else item.name
                if item.is_symlink() and not Path(item).exists() and not is_photo(path):
                    self.problems.errors.append(
                        f"{self.root / path} is a link to nothing. Mend it or remove it."
                    )
                else:
                    (folders if item.is_dir() else files).append(path)
        return folders, files
