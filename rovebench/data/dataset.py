"""A dataset as the rest of rovebench sees it. Importing this needs NumPy alone."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from rovebench.errors import InputError
from rovebench.names import spelling_key
from rovebench.phylo.tree import Tree

Split = Literal["train", "val", "test"]
Flip = Literal["horizontal", "vertical", "both", "none"]
SPLITS: tuple[Split, ...] = ("train", "val", "test")


@dataclass(frozen=True)
class Photo:
    id: str  # the file is `root / id`; written with forward slashes
    species: str
    digest: str  # SHA-256 of the file's bytes, in hexadecimal
    specimen: str = ""  # the same for all photos of one animal or plant; empty if unknown
    view: str = ""  # in lower case; empty if unknown
    # The manifest's other cells, by `column_key` of their header. `sex` is male or female if plain.
    columns: Mapping[str, str] = field(default_factory=dict, compare=False)
    determined: bool = True  # False for those of `PhotoSet.undetermined`


def count_specimens(photos: Iterable[Photo]) -> int:
    """Count a photo whose specimen is unknown as a specimen of its own."""
    return len({(photo.specimen, "" if photo.specimen else photo.id) for photo in photos})


@dataclass(frozen=True, eq=False)
class PhotoSet:
    """Labelled photos, ordered by species and id: enough to embed them and infer a tree."""

    name: str
    root: Path
    photos: tuple[Photo, ...]
    genera: Mapping[str, str]  # the genus of every species
    flip: Flip
    simulated: bool
    # Photos of no known species, by id. `species` is what was written, which may be nothing.
    undetermined: tuple[Photo, ...] = field(default=(), kw_only=True)
    # The species that is written for each photo that was skipped as unreadable, by its id.
    unreadable: Mapping[str, str] = field(default_factory=dict, kw_only=True)

    @property
    def with_undetermined(self) -> tuple[Photo, ...]:
        """All the photos, in the order in which they are embedded."""
        return (*self.photos, *self.undetermined)

    @property
    def species(self) -> tuple[str, ...]:
        return tuple(sorted({photo.species for photo in self.photos}, key=spelling_key))


@dataclass(frozen=True, eq=False)
class Dataset(PhotoSet):
    """Labelled photos with a split and perhaps a reference tree: enough to train and score."""

    splits: Mapping[Split, tuple[str, ...]]  # the species of each split
    reference: Tree | None  # whole, as in its file: `match_reference` places species on it
    missing_from_tree: tuple[str, ...]
    fingerprint: str
    # Under a protocol with folds: which one is the test split, from 0, and of how many.
    fold: int | None = None
    folds: int | None = None

    @property
    def scored_splits(self) -> tuple[Split, ...]:
        """Both held-out splits, but for a dataset that the paper ran with no validation."""
        return ("val", "test") if self.splits["val"] else ("test",)

    @property
    def paper_clusters(self) -> int:
        """The k of NMI under `paper-2022`: with no validation split, that of the larger half."""
        if self.splits["val"]:
            return len(self.species)
        return max(map(len, self.splits.values()))

    def split_named(self, typed: str) -> Split:
        found: dict[str, Split] = {split: split for split in SPLITS if self.splits[split]}
        name = typed.strip().lower().replace("validation", "val").replace("training", "train")
        if name not in found:
            raise InputError(f"{self.name} has no split {typed!r}. Give {' or '.join(found)}.")
        return found[name]

    def photos_of(self, split: Split) -> tuple[Photo, ...]:
        species = set(self.splits[split])
        return tuple(photo for photo in self.photos if photo.species in species)
