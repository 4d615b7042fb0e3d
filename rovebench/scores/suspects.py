"""Photos that look mislabelled or duplicated. See docs/tree-report.md."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import faiss
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.fft import dctn
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import cdist

from rovebench.data.images import load_photo
from rovebench.scores.neighbours import Specimens
from rovebench.traits.groups import first_rows, group_means, group_rows, number_groups

# Past either limit, only photos with close embeddings are compared on their pixels.
MOST_PHOTOS_DECODED, MOST_BYTES_DECODED = 3000, 500 * 10**6

_FOLDS = 10
_SHRINKAGE = 0.3  # of the variation within species, as a share of its mean variance
_DEVIATIONS = 2.75
_RATIOS = (1.15, 1.7)  # the first is never clear, the second always
_FARTHEST = 1.6  # from the other species, in usual distances of a photo from its own
_NEAR = 0.8  # of the usual distance between a photo and the mean of its species
_NEARLY_EQUAL = 0.02
_SIDE, _FREQUENCIES = 64, 20
_LEAST_CORRELATION = 0.9
_NOISE = 2.0  # grey levels, as saving again adds
_TILES = 8  # to a side
_MOST_MISMATCH = 0.5  # in any tile: 0 for equal detail, about 1 for unrelated detail

Evidence = Literal["same file", "same picture", "mirrored or turned", "same embedding"]


@dataclass(frozen=True)
class Mislabelled:
    row: int
    looks_like: int  # a species
    ratio: float  # its distance from its own species over that from the other


@dataclass(frozen=True)
class Duplicate:
    row: int
    original: int  # an earlier row
    evidence: Evidence


def find_mislabelled(specimens: Specimens) -> list[Mislabelled]:
    """Return the photos that sit clearly among another species, the clearest first."""
    views = (rows[specimens.determined[rows]] for rows in group_rows(specimens.views))
    found_in = [_held_out_distances(specimens, rows) for rows in views if len(rows)]
    rows, own, other, looks_like = map(np.concatenate, zip(*found_in, strict=True))
    if not len(rows):
        return []
    ratios = own / other
    # What counts as clear depends on how much the ratio varies under this model.
    median, quartile = np.quantile(np.log(ratios), [0.5, 0.75])
    least = np.clip(np.exp(median + _DEVIATIONS * (quartile - median) / 0.6745), *_RATIOS)
    clear = np.flatnonzero((ratios >= least) & (other <= _FARTHEST * np.median(own)))
    found = [Mislabelled(int(rows[at]), int(looks_like[at]), float(ratios[at])) for at in clear]
    return sorted(found, key=lambda suspect: -suspect.ratio)


def _held_out_distances(specimens: Specimens, view: NDArray[np.intp]) -> tuple[np.ndarray, ...]:
    """Return rows, their distances from their own species and the nearest other, and that one.

    Each sex of a species has its own mean, and the nearest counts. Pose and light vary around those
    means, so distances are measured against that variation. A specimen has no part in its own
    yardstick, nor in its mean. The only specimen of its sex in a view cannot be judged.
    """
    points, species = specimens.principal[view].astype(np.float64), specimens.species[view]
    peers = number_groups(specimens.peers[view])
    animals = number_groups(peers, specimens.individuals[view])
    sizes, means, species_of = (
        np.bincount(peers),
        group_means(points, peers),
        species[first_rows(peers)],
    )
    own_photos, animal_means = np.bincount(animals)[animals], group_means(points, animals)
    judged = np.flatnonzero((sizes[peers] > own_photos) & (np.ptp(species) > 0))
    judged = judged[np.argsort(species[judged], kind="stable")]
    folds = number_groups(animals[judged]) % _FOLDS
    own, other, looks_like = np.ones(len(points)), np.ones(len(points)), species.copy()
    for fold in np.unique(folds):
        rows, others = judged[folds == fold], np.sort(judged[folds != fold])
        whitening = _whitening(points[others], peers[others])
        # The mean of a few photos lies further from any new photo than the true mean does.
        squares = cdist(points[rows] @ whitening, means @ whitening, "sqeuclidean")
        squares *= sizes / (sizes + 1)
        mean, rest = means[peers[rows]], sizes[peers[rows]] - own_photos[rows]
        mean += (mean - animal_means[animals[rows]]) * (own_photos[rows] / rest)[:, None]
        held_out = np.square((points[rows] - mean) @ whitening).sum(axis=1) * rest / (rest + 1)
        squares[np.arange(len(rows)), peers[rows]] = held_out
        is_own = species[rows, None] == species_of
        own[rows] = np.where(is_own, squares, np.inf).min(axis=1)
        squares[is_own] = np.inf
        other[rows], looks_like[rows] = squares.min(axis=1), species_of[squares.argmin(axis=1)]
    own, other = (np.sqrt(squares[judged] + 1e-12) for squares in (own, other))
    return view[judged], own, other, looks_like[judged]


def _whitening(points: NDArray[np.float64], species: NDArray[np.intp]) -> NDArray[np.float64]:
    sums = np.zeros((species.max() + 1, points.shape[1]))
    np.add.at(sums, species, points)
    offsets = points - sums[species] / np.bincount(species)[species, None]
    variances, axes = np.linalg.eigh(offsets.T @ offsets)
    if variances.mean() < 1e-12:
        return axes
    # Few photos say little about many directions.
    shrinkage = _SHRINKAGE + points.shape[1] / len(points)
    return axes / np.sqrt(variances / variances.mean() + shrinkage)


def find_duplicates(
    specimens: Specimens, files: Sequence[Path] | None, digests: Sequence[str] | None
) -> list[Duplicate]:
    """Return each photo that repeats another.

    Pairs are proposed cheaply, and pixels decide. Without files, embeddings must be all but equal.
    """
    found = {duplicate.row: duplicate for duplicate in same_files(digests or ())}

    def may_be_copies(pair: list[int]) -> bool:
        """A specimen's underside may well be the mirror image of its upper side."""
        one_specimen = np.ptp(specimens.individuals[pair]) == 0
        return not (one_specimen and np.ptp(specimens.views[pair]))

    if files is None:
        for original, row in filter(may_be_copies, _close_embeddings(specimens, _NEARLY_EQUAL)):
            found.setdefault(row, Duplicate(row, original, "same embedding"))
        return [found[row] for row in sorted(found)]

    sketches: dict[int, NDArray[np.float32]] = {}
    pairs = _close_embeddings(specimens, _NEAR)
    if can_decode_all(files):
        sketches = dict(enumerate(map(_sketch, files)))
        pairs += _close_sketches(list(sketches.values()))
    for original, row in filter(may_be_copies, pairs):
        new = {original, row} - sketches.keys()
        if row not in found and len(sketches) + len(new) <= MOST_PHOTOS_DECODED:
            sketches |= {each: _sketch(files[each]) for each in new}
            if evidence := _likeness(sketches[original], sketches[row]):
                found[row] = Duplicate(row, original, evidence)
    return [found[row] for row in sorted(found)]


def can_decode_all(files: Sequence[Path]) -> bool:
    return (
        len(files) <= MOST_PHOTOS_DECODED
        and sum(file.stat().st_size for file in files) <= MOST_BYTES_DECODED
    )


def same_files(digests: Sequence[str]) -> list[Duplicate]:
    first: dict[str, int] = {}
    return [
        Duplicate(row, original, "same file")
        for row, digest in enumerate(digests)
        if (original := first.setdefault(digest, row)) != row
    ]


def _close_embeddings(specimens: Specimens, within: float) -> list[list[int]]:
    """Return pairs of rows that are within a share of the usual distance, the closest first."""
    points, nearest = specimens.points, specimens.nearest
    spreads = specimens.from_mean[specimens.from_mean > 1e-5]
    distances = np.array([np.linalg.norm(points - points[rows], axis=1) for rows in nearest.T])
    # Where most species have one photo, the distance between photos has to serve.
    usual = np.median(spreads if 2 * len(spreads) >= len(points) else distances[-1])
    distances = distances / max(float(usual), 1e-5)
    rank, rows = np.nonzero(distances <= within)
    ends = np.sort(np.column_stack([rows, nearest[rows, rank]]), axis=1)
    pairs, first = np.unique(ends, axis=0, return_index=True)
    return pairs[np.argsort(distances[rank, rows][first], kind="stable")].tolist()


def _close_sketches(sketches: Sequence[NDArray[np.float32]]) -> list[list[int]]:
    """Pair each photo with its likest, by a spectrum that no mirror or quarter turn changes."""
    spectra = np.abs([dctn(sketch)[:_FREQUENCIES, :_FREQUENCIES] for sketch in sketches])
    signatures = (spectra + spectra.transpose(0, 2, 1)).reshape(len(spectra), -1)
    faiss.normalize_L2(signatures)
    _, nearest = faiss.knn(signatures, signatures, min(4, len(signatures)))
    return [
        sorted((row, other))
        for row, others in enumerate(nearest.tolist())
        for other in others
        if other != row
    ]


def _sketch(file: Path) -> NDArray[np.float32]:
    """Return the photo's fine detail, in which even specimens posed alike differ."""
    image = load_photo(file, longest_side=2 * _SIDE).convert("L")
    grey = np.asarray(image.resize((_SIDE, _SIDE), Image.Resampling.LANCZOS), dtype=np.float32)
    return grey - gaussian_filter(grey, 1.5)


def _likeness(one: NDArray[np.float32], other: NDArray[np.float32]) -> Evidence | None:
    strength, others = float(np.linalg.norm(one)), float(np.linalg.norm(other))
    if min(strength, others) < _NOISE:
        return None  # a blank photo
    other = other * (strength / others)
    views = [np.rot90(side, turns) for side in (other, other.T) for turns in range(4)]
    correlations = [np.vdot(one, view) / strength**2 for view in views]
    best = int(np.argmax(correlations))
    if correlations[best] < _LEAST_CORRELATION:
        return None
    # A ruler or label in every photo can outweigh the specimen, so each part must agree too.
    difference, detail = (
        squares.reshape(_TILES, -1, _TILES, _SIDE // _TILES).mean(axis=(1, 3))
        for squares in ((one - views[best]) ** 2, one**2 + views[best] ** 2)
    )
    if (difference > _MOST_MISMATCH * (detail + 2 * _NOISE**2)).any():
        return None
    return "mirrored or turned" if best else "same picture"
