"""What a dataset holds, in numbers."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rovebench.data.dataset import PhotoSet, Split
from rovebench.data.images import photo_size
from rovebench.data.reading.survey import Survey
from rovebench.data.reading.taxonomy import read_lineages
from rovebench.errors import InputError
from rovebench.phylo.reference import match_reference
from rovebench.phylo.tree import Tree
from rovebench.protocols import PAPER_2022
from rovebench.tables.columns import RANKS

logger = logging.getLogger(__name__)

MOST_GROUPS = 8  # as many as colours can tell apart


@dataclass(frozen=True, eq=False)
class Statistics:
    photos: PhotoSet
    counts: Counter[str]  # of each species' photos
    sizes: NDArray[np.int64]  # each photo's width and height
    splits: Mapping[Split, tuple[str, ...]] | None
    tree: Tree | None  # with the species as its leaves
    grouping: str  # a rank above the genus, "split", or empty
    group_of: Mapping[str, str]  # of each species

    def by_genus(self) -> Counter[str]:
        return Counter(self.photos.genera[photo.species] for photo in self.photos.photos)

    def summary(self) -> dict[str, Any]:
        splits = self.splits or {}
        return {
            "format_version": 1,
            "name": self.photos.name,
            **self._totals(self.counts),
            "tree_depth": int(self.tree.levels()[-1]) if self.tree else 1,
            "splits": {split: self._totals(names) for split, names in splits.items()} or None,
            "images_per_species": _spread(list(self.counts.values())),
            "width": _spread(self.sizes[:, 0].tolist()),
            "height": _spread(self.sizes[:, 1].tolist()),
            "images_by_genus": dict(self.by_genus().most_common()),
            "images_by_species": dict(self.counts.most_common()),
        }

    def _totals(self, species: Iterable[str]) -> dict[str, int]:
        names = list(species)
        return {
            "images": sum(self.counts[name] for name in names),
            "species": len(names),
            "genera": len({self.photos.genera[name] for name in names}),
        }


def describe(survey: Survey) -> Statistics:
    photos = survey.photos
    if photos is None:
        raise InputError("\n".join(survey.problems.errors))
    tree = None
    if survey.reference:
        # This protocol hangs species under their genus, which is how the paper counts levels.
        tree = match_reference(
            survey.reference, photos.species, protocol=PAPER_2022, genera=photos.genera
        ).tree
    return Statistics(
        photos,
        Counter(photo.species for photo in photos.photos),
        np.array([photo_size(photos.root / photo.id) for photo in photos.photos]),
        survey.dataset.splits if survey.dataset else None,
        tree,
        *_groups(survey, photos),
    )


def _spread(values: list[int]) -> dict[str, float]:
    return {"min": min(values), "median": float(np.median(values)), "max": max(values)}


def _groups(survey: Survey, photos: PhotoSet) -> tuple[str, dict[str, str]]:
    """Group the species by the lowest rank that has few enough taxa, or else by split."""
    if survey.layout and survey.layout.taxonomy:
        try:
            lineages = read_lineages(survey.layout.taxonomy, photos.genera)
        except InputError as error:
            logger.warning("The figures show no higher taxa. %s", error)
            lineages = {}
        for rank in RANKS[2:]:
            groups = {name: taxa.get(rank, "unplaced") for name, taxa in lineages.items()}
            sizes = Counter(groups.values())
            if 2 <= len(sizes) <= MOST_GROUPS and 2 * sizes["unplaced"] < len(groups):
                return rank, groups
    if survey.dataset:
        splits = survey.dataset.splits.items()
        return "split", {name: split for split, names in splits for name in names}
    return "", dict.fromkeys(photos.species, "")
