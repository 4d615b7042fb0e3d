"""Photos that look mislabelled or duplicated. See docs/tree-report.md."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import gaussian_filter

from rovebench.data.images import load_photo
from rovebench.specimens.neighbours import Specimens

MOST_PHOTOS_COMPARED = 2000  # on their pixels

_VOTERS = 5
_LEAST_POSITION = 0.6  # on the way from the mean of its own species to that of the other
_LEAST_DEVIATIONS = 4.0
_NEAR = 0.8  # of the usual distance between a photo and the mean of its species
_NEARLY_EQUAL = 0.02
_SIDE = 64
_LEAST_CORRELATION = 0.97

Evidence = Literal["same file", "same picture", "mirrored or turned", "same embedding"]


@dataclass(frozen=True)
class Mislabelled:
    row: int
    looks_like: int  # a species
    position: float  # 0 at the mean of its own species, 1 at that of the other


@dataclass(frozen=True)
class Duplicate:
    row: int
    original: int  # an earlier row
    evidence: Evidence


def find_mislabelled(specimens: Specimens) -> list[Mislabelled]:
    """Return the photos that sit clearly among another species, the clearest first."""
    found = []
    for row, neighbours in enumerate(specimens.species[specimens.nearest[:, :_VOTERS]].tolist()):
        own = specimens.species[row]
        if len(specimens.members[own]) < 2:
            continue  # nothing shows what its species looks like
        other = max(neighbours, key=neighbours.count)
        voters = min(_VOTERS, len(specimens.members[other]))
        if other == own or neighbours.count(other) < max(2, voters // 2 + 1):
            continue
        position, deviation = _position(specimens, row, other)
        if position >= max(_LEAST_POSITION, _LEAST_DEVIATIONS * deviation):
            found.append(Mislabelled(row, other, position))
    return sorted(found, key=lambda suspect: -suspect.position)


def _position(specimens: Specimens, row: int, other: int) -> tuple[float, float]:
    """Return the photo's place between the two means, and how much the other photos' varies."""
    rows = specimens.members[specimens.species[row]]
    ours, theirs = (specimens.points[r] for r in (rows[rows != row], specimens.members[other]))
    start, end = ours.mean(axis=0), theirs.mean(axis=0)
    axis = end - start
    if not axis.any():
        return 0.0, 0.0
    axis = axis / (axis @ axis)
    offsets = np.concatenate([(ours - start) @ axis, (theirs - end) @ axis])
    # The median, so that a second wrong label does not hide the first.
    deviation = 1.4826 * np.median(np.abs(offsets))
    return float((specimens.points[row] - start) @ axis), float(deviation)


def find_duplicates(
    specimens: Specimens, files: Sequence[Path] | None, digests: Sequence[str] | None
) -> tuple[list[Duplicate], int]:
    """Return each photo that repeats another, and how many close pairs were left unchecked.

    Embeddings only propose pairs, and pixels decide. Without files, a pair must be all but equal.
    """
    found = {duplicate.row: duplicate for duplicate in same_files(digests or ())}
    pairs, distances = _close_pairs(specimens)
    sketches: dict[int, NDArray[np.float32]] = {}
    unchecked = 0
    for (original, row), distance in zip(pairs.tolist(), distances.tolist(), strict=True):
        if row in found:
            continue
        evidence: Evidence | None = None
        if files is None:
            evidence = "same embedding" if distance <= _NEARLY_EQUAL else None
        elif len(sketches) + len(new := {original, row} - sketches.keys()) > MOST_PHOTOS_COMPARED:
            unchecked += 1
        else:
            sketches |= {each: _sketch(files[each]) for each in new}
            evidence = _likeness(sketches[original], sketches[row])
        if evidence:
            found[row] = Duplicate(row, original, evidence)
    return [found[row] for row in sorted(found)], unchecked


def same_files(digests: Sequence[str]) -> list[Duplicate]:
    first: dict[str, int] = {}
    return [
        Duplicate(row, original, "same file")
        for row, digest in enumerate(digests)
        if (original := first.setdefault(digest, row)) != row
    ]


def _close_pairs(specimens: Specimens) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Return pairs of rows, the closest first, and their distances in units of the usual one."""
    points, nearest = specimens.points, specimens.nearest[:, :3]
    spreads = specimens.from_mean[specimens.from_mean > 1e-5]
    distances = np.array([np.linalg.norm(points - points[rows], axis=1) for rows in nearest.T])
    # Where most species have one photo, the distance between photos has to serve.
    usual = np.median(spreads if 2 * len(spreads) >= len(points) else distances[-1])
    distances = distances / max(float(usual), 1e-5)
    rank, rows = np.nonzero(distances <= _NEAR)
    ends = np.sort(np.column_stack([rows, nearest[rows, rank]]), axis=1)
    pairs, first = np.unique(ends, axis=0, return_index=True)
    distances = distances[rank, rows][first]
    order = np.argsort(distances, kind="stable")
    return pairs[order], distances[order]


def _sketch(file: Path) -> NDArray[np.float32]:
    """Return the photo's fine detail, in which two specimens differ however alike they are posed."""
    image = load_photo(file, longest_side=2 * _SIDE).convert("L")
    grey = np.asarray(image.resize((_SIDE, _SIDE), Image.Resampling.LANCZOS), dtype=np.float32)
    detail = grey - gaussian_filter(grey, 1.5)
    return detail / max(float(np.linalg.norm(detail)), 1e-3)


def _likeness(one: NDArray[np.float32], other: NDArray[np.float32]) -> Evidence | None:
    views = [np.rot90(side, turns) for side in (other, other.T) for turns in range(4)]
    correlations = [np.vdot(one, view) for view in views]
    if max(correlations) < _LEAST_CORRELATION:
        return None
    return "mirrored or turned" if np.argmax(correlations) else "same picture"
