"""Several files of embeddings as one collection. See docs/identifying.md."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from rovebench.embeddings import Embeddings, read_embeddings
from rovebench.errors import InputError, listing
from rovebench.names import match_names, spelling_key, undetermined_among

logger = logging.getLogger(__name__)


def read_collection(paths: Sequence[Path]) -> Embeddings:
    if len(paths) == 1:
        return read_embeddings(paths[0])
    if others := [path for path in paths if path.suffix.lower() != ".npz"]:
        raise InputError(
            f"Several inputs must all be files of embeddings (.npz), unlike {listing(others)}. "
            "Embed further photos first: rovebench embed NEW --like COLLECTION.npz --out FILE."
        )
    parts = [read_embeddings(path).settled() for path in paths]
    _check_models(paths, parts)
    files = [path for path, part in zip(paths, parts, strict=True) for _ in part.labels]
    rows = _stacked(paths, _named_alike(paths, parts))
    kept = _without_repeats(rows, files)
    rows, files = rows.take(kept), [files[row] for row in kept]
    return replace(rows, ids=_distinct_ids(rows, files), specimens=_specimens(rows, files))


def _check_models(paths: Sequence[Path], parts: Sequence[Embeddings]) -> None:
    first = parts[0]
    for path, part in zip(paths, parts, strict=True):
        if not part.model:
            raise InputError(
                f"{path} does not name its model, so its vectors may not compare with the others'. "
                "Embed its photos again with --like. If one model of your own made all the files, "
                'save each with model="its name".'
            )
        if (part.model, part.vectors.shape[1]) != (first.model, first.vectors.shape[1]):
            one, other = (f"{p.model}, {p.vectors.shape[1]} values" for p in (first, part))
            raise InputError(
                f"{paths[0]} ({one}) and {path} ({other}) come from different models or fits, so "
                f"their vectors do not compare. Embed the photos of {path} again with --like "
                f"{paths[0]}."
            )


def _named_alike(paths: Sequence[Path], parts: Sequence[Embeddings]) -> list[Embeddings]:
    """Spell each species as the first file that has it does."""
    vague = undetermined_among({label for part in parts for label in part.labels})
    has_species = any(set(part.labels) - vague for part in parts)
    earlier: set[str] = set()
    named = []
    for path, part in zip(paths, parts, strict=True):
        doubts = set(part.undetermined_labels())
        if has_species and set(part.labels) <= vague:  # alone, its names stood for species
            doubts = set(part.labels)
        same = match_names(sorted(set(part.labels) - doubts), sorted(earlier))
        if changed := [
            f"{a} as {b}" for a, b in same.items() if spelling_key(a) != spelling_key(b)
        ]:
            logger.warning("Species of %s are taken by earlier names: %s.", path, listing(changed))
        labels = tuple(same.get(label, label) for label in part.labels)
        earlier |= set(labels) - doubts
        named.append(replace(part, labels=labels, undetermined=tuple(doubts)))
    return named


def _stacked(paths: Sequence[Path], parts: Sequence[Embeddings]) -> Embeddings:
    def cells(of: Callable[[Embeddings], tuple[str, ...] | None]) -> tuple[str, ...]:
        return tuple(cell for part in parts for cell in of(part) or [""] * len(part.labels))

    def column(title: str) -> tuple[str, ...]:
        return cells(lambda part: part.columns.get(title))

    ids = (
        name
        for path, part in zip(paths, parts, strict=True)
        for name in part.ids or (f"{path}:row {row}" for row in range(len(part.labels)))
    )
    specimens, views = cells(lambda part: part.specimens), cells(lambda part: part.views)
    return replace(
        parts[0],
        vectors=np.concatenate([part.vectors for part in parts]),
        labels=cells(lambda part: part.labels),
        ids=tuple(ids),
        specimens=specimens if any(specimens) else None,
        views=views if any(views) else None,
        columns={title: column(title) for part in parts for title in part.columns},
        undetermined=tuple(sorted({name for p in parts for name in p.undetermined_labels()})),
        digests=cells(lambda part: part.digests) if all(p.digests for p in parts) else None,
        fitted_model=next((part.fitted_model for part in parts if part.fitted_model), None),
    )


def _without_repeats(rows: Embeddings, files: Sequence[Path]) -> list[int]:
    """Count a photo that is in several files once: in the first that knows its species."""
    determined, ids = rows.is_determined(), rows.ids or ()
    first: dict[str | bytes, int] = {}
    kept, repeats, conflicts = [], [], []
    for row in np.argsort(~determined, kind="stable").tolist():
        key = rows.digests[row] if rows.digests else rows.vectors[row].tobytes()
        if files[other := first.setdefault(key, row)] is files[row]:
            kept.append(row)
        elif determined[row] and rows.labels[row] != rows.labels[other]:
            places = (f"{rows.labels[at]} ({ids[at]} in {files[at]})" for at in (other, row))
            conflicts.append(" and ".join(places))
        else:
            repeats.append(f"{ids[row]} in {files[row]}")
    if conflicts:
        raise InputError(
            f"The same photo is given as two species: {listing(conflicts, 3)}. Remove the wrong "
            "one, and embed that folder again with --like."
        )
    if repeats:
        text = "Photos that another file has too are counted once (%d): %s."
        logger.warning(text, len(repeats), listing(repeats, 5))
    return sorted(kept)


def _distinct_ids(rows: Embeddings, files: Sequence[Path]) -> tuple[str, ...]:
    owner: dict[str, Path] = {}
    return tuple(
        name if owner.setdefault(name, file) is file else f"{file}:{name}"
        for name, file in zip(rows.ids or (), files, strict=True)
    )


def _specimens(rows: Embeddings, files: Sequence[Path]) -> tuple[str, ...] | None:
    """A name in two files is one specimen if the later adds only other views of that species."""
    if rows.specimens is None:
        return None
    names, groups = list(rows.specimens), defaultdict(list)
    for row, name in enumerate(names):
        if name:
            groups[files[row], rows.labels[row], name].append(row)
    owner: dict[str, Path] = {}
    seen: dict[tuple[str, str], set[str]] = defaultdict(set)
    joined, parted = [], []
    for (file, species, name), its in groups.items():
        views = {rows.views[row].casefold() if rows.views else "" for row in its}
        earlier = seen[species, name]
        if owner.setdefault(name, file) is file:
            earlier |= views
        elif earlier and not earlier & views:
            earlier |= views
            joined.append(f"{name} in {file}")
        else:
            parted.append(f"{name} in {file}")
            for row in its:
                names[row] = f"{file}:{name}"
    if joined:
        text = "These are taken as further views of the specimens of the same names: %s."
        logger.warning(text, listing(joined, 5))
    if parted:
        logger.warning(
            "These specimens share a name with one in an earlier file, but are of another species "
            "or repeat its view, and are taken as other specimens: %s. If they are the same, embed "
            "their photos together.",
            listing(parted, 5),
        )
    return tuple(names)
