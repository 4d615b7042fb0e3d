"""What the report says of single photos: the typical ones, the suspects, and the map."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from PIL import Image

from rovebench.data.dataset import SPLITS, PhotoSet
from rovebench.data.images import load_photo
from rovebench.embeddings import Embeddings, number_species
from rovebench.names import match_names, spelling_key
from rovebench.report.figures.svg import data_address
from rovebench.scores.neighbours import Specimens
from rovebench.scores.suspects import (
    can_decode_all,
    find_duplicates,
    find_mislabelled,
    same_files,
)
from rovebench.traits.tips import Tips

MOST_PHOTOS_SEARCHED = 30_000
CSV_COLUMNS = (
    *("problem", "evidence", "photo", "species", "split"),
    *("other_photo", "other_species", "other_split", "across_species", "across_splits"),
)

_PIXELS = 160  # over 300 dpi at the largest size at which a photo is printed


@dataclass(frozen=True)
class Shown:
    row: int
    id: str
    species: str
    split: str


@dataclass(frozen=True)
class Suspect:
    problem: str
    evidence: str
    photo: Shown
    other: Shown  # the photo that it repeats, or a typical one of the species that it resembles
    typical: Shown | None = None  # of the species that it is labelled as

    @property
    def across_species(self) -> bool:
        return self.photo.species != self.other.species

    @property
    def across_splits(self) -> bool:
        return len({self.photo.split, self.other.split} - {""}) == 2

    def cells(self) -> list[str]:
        """Return a value for each of `CSV_COLUMNS`."""
        both = [cell for p in (self.photo, self.other) for cell in (p.id, p.species, p.split)]
        across = ["yes" if flag else "no" for flag in (self.across_species, self.across_splits)]
        return [self.problem, self.evidence, *both, *across]


class Album:
    """The embedded photos, with their files if those are at hand."""

    def __init__(
        self, embeddings: Embeddings, tips: Tips, photos: PhotoSet | None, splits: Mapping[str, str]
    ) -> None:
        self.specimens = self.by_tip = Specimens.of(embeddings)
        if tips.by or tips.undetermined:
            names, numbers = number_species(tips.of_rows)
            self.by_tip = replace(self.specimens, names=names, species=numbers)
        self.searched = len(embeddings.labels) <= MOST_PHOTOS_SEARCHED
        self._ids = embeddings.ids
        self._splits = {spelling_key(species): split for species, split in splits.items()}
        self._images: dict[int, Image.Image] = {}
        self.files = self._digests = None
        digest_of = {p.id: p.digest for p in photos.with_undetermined} if photos else {}
        if photos and self._ids and all(each in digest_of for each in self._ids):
            self.files = [photos.root / each for each in self._ids]
            self._digests = [digest_of[each] for each in self._ids]
        self.all_decoded = self.files is not None and can_decode_all(self.files)

    def tips(self, taxa: Collection[str]) -> dict[str, Image.Image]:
        if self.files is None:
            return {}
        taxon_of = match_names(self.by_tip.names, taxa)
        return {
            taxon_of[name]: self._image(self.by_tip.typical(tip))
            for tip, name in enumerate(self.by_tip.names)
            if name in taxon_of
        }

    def address(self, photo: Shown) -> str:
        return data_address(self._image(photo.row))

    @cached_property
    def mislabelled(self) -> list[Suspect]:
        specimens = self.specimens
        return [
            Suspect(
                "mislabelled",
                f"{found.ratio:.3g} times as far from its species as from the other",
                self._shown(found.row),
                self._shown(specimens.typical(found.looks_like, like=found.row)),
                self._shown(specimens.typical(specimens.species[found.row], like=found.row)),
            )
            for found in (find_mislabelled(specimens) if self.searched else ())
        ]

    @cached_property
    def duplicated(self) -> list[Suspect]:
        """The copies, those that do most harm first."""
        if self.searched:
            found = find_duplicates(self.specimens, self.files, self._digests)
        else:
            found = same_files(self._digests or ())
        suspects = [
            Suspect("duplicated", each.evidence, self._shown(each.row), self._shown(each.original))
            for each in found
        ]
        return sorted(suspects, key=lambda each: (not each.across_splits, not each.across_species))

    def _shown(self, row: int) -> Shown:
        species = self.specimens.names[self.specimens.species[row]]
        name = self._ids[row] if self._ids else f"row {row}"
        # A species may have photos in several splits, and then only their folders tell.
        folder = name.partition("/")[0]
        split = folder if folder in SPLITS else ""
        return Shown(row, name, species, self._splits.get(spelling_key(species), split))

    def _image(self, row: int) -> Image.Image:
        if row not in self._images and self.files:
            self._images[row] = load_photo(self.files[row], longest_side=_PIXELS)
        return self._images[row]
