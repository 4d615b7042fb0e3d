"""Picking a benchmark's test photos out of a file of embeddings, before it is sent."""

import io
import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import takewhile

import numpy as np

from rovebench.embeddings import MAX_UNPACKED_BYTES, Embeddings, load_embeddings
from rovebench.errors import InputError, listing
from rovebench.files import naming
from rovebench.names import key_among
from rovebench.scores.held_out import fitted_among
from rovebench.scores.submitted import id_key, non_finite
from rovebench.storage import Storage
from rovebench_leaderboard.forms import Definition, Fold, ListedPhoto, Suite

logger = logging.getLogger(__name__)


def read_stored(file: Storage) -> Embeddings:
    content = file.read()
    with naming(str(file)):
        try:
            return load_embeddings(io.BytesIO(content), max_unpacked_bytes=MAX_UNPACKED_BYTES)
        except InputError as error:
            raise InputError(non_finite(io.BytesIO(content)) or str(error)) from None


def upload_for(benchmark: Definition, file: Storage) -> bytes:
    """Return a file of the benchmark's photos alone, under the ids that it knows them by."""
    given, photos = read_stored(file), benchmark.photos
    remedy = f"Run `rovebench embed --split test` on the dataset of {benchmark.name}"
    if isinstance(benchmark, Fold):
        flags = f"--protocol {benchmark.protocol} --folds {benchmark.folds} --fold {benchmark.fold}"
        remedy = f"Run `rovebench embed --split test {flags}` on {benchmark.dataset}"
    remedy += f", with --split-seed {benchmark.split_seed}." if benchmark.split_seed else "."
    with naming(str(file)):
        if fitted := fitted_among(benchmark.splits["test"], given):
            raise InputError(
                f"Its model was fitted to {len(fitted)} of the test species: {listing(fitted, 3)}. "
                f"An entry may be fitted to the training species alone. {remedy}"
            )
        if given.ids is None:
            raise InputError(f"It has no array 'ids', which says what each row embeds. {remedy}")
        ids = [id_key(name) for name in given.ids]
        rows = _rows_of(photos, ids, given.labels, remedy)
    if len(ids) > len(rows) and isinstance(benchmark, Fold):
        logger.warning("%s: %d of its photos are sent for %s.", file, len(rows), benchmark.label)
    elif others := len(ids) - len(rows):
        logger.warning("%s: %d photos are not test photos, and are not sent.", file, others)
    if moved := [
        (ids[r], p.id) for r, p in zip(rows, photos, strict=True) if ids[r] != id_key(p.id)
    ]:
        text = "%s: %d photos are matched by species and file name, such as %s to %s."
        logger.warning(text, file, len(moved), *moved[0])
    chosen, upload = given.take(rows), io.BytesIO()
    np.savez(upload, embeddings=chosen.vectors, labels=chosen.labels, ids=[p.id for p in photos])
    return upload.getvalue()


def folds_of(suite: Suite, file: Storage) -> list[Fold]:
    """Return the folds that a file embeds: several, if it has a whole dataset.

    Where none is whole, return the likeliest, so that `upload_for` can say what is wrong.
    """
    given = read_stored(file)
    ids = [id_key(name) for name in given.ids or ()]

    def fit(fold: Fold) -> tuple[float, bool, bool]:
        key = key_among(photo.species for photo in fold.photos)
        named = {
            (key(label), at.rpartition("/")[2])
            for label, at in zip(given.labels, ids, strict=False)
        }
        held = named | {*ids}
        wanted = [(id_key(photo.id), key(photo.species)) for photo in fold.photos]
        found = sum(at in held or (name, at.rpartition("/")[2]) in held for at, name in wanted)
        is_new = not fitted_among(fold.splits["test"], given)
        return found / len(wanted), found == len(ids), is_new

    fits = [*map(fit, suite.parts)]
    if not max(fits)[0]:
        raise InputError(
            f"{file} has the `ids` of no test photo of {suite.name}. Run `rovebench embed --split "
            f"test --protocol {suite.protocol} --fold N` on each of its datasets."
        )
    best = [fold for fold, each in zip(suite.parts, fits, strict=True) if each == max(fits)]
    if len(datasets := {fold.dataset for fold in best}) > 1:
        named = [name for name in datasets if name in str(file)]
        if not named or not all(name in max(named, key=len) for name in named):
            raise InputError(
                f"{file} fits {listing(sorted(datasets))}, whose photos have the same names. Put "
                "the name of its one dataset in its path."
            )
        return [fold for fold in best if fold.dataset == max(named, key=len)]
    return best


def _rows_of(
    photos: Sequence[ListedPhoto], ids: Sequence[str], labels: Sequence[str], remedy: str
) -> list[int]:
    """Match by id or, for photos that were embedded from another folder, by species and name."""
    wanted = {id_key(photo.id): photo.species for photo in photos}
    species_key = key_among(wanted.values())
    by_id, by_name = defaultdict(list), defaultdict(list)
    for row, (key, label) in enumerate(zip(ids, labels, strict=True)):
        if key in wanted:
            by_id[key].append(row)
        else:
            by_name[species_key(label), key.rpartition("/")[2]].append(row)

    def likeliest(key: str, species: str) -> list[int]:
        rows = by_name[species_key(species), key.rpartition("/")[2]]
        shared = [_shared_end(key, ids[row]) for row in rows]
        return [row for row, parts in zip(rows, shared, strict=True) if parts == max(shared)]

    found = {key: by_id[key] or likeliest(key, species) for key, species in wanted.items()}
    if missing := [key for key, rows in found.items() if not rows]:
        raise InputError(
            f"It lacks {len(missing):,} of the {len(found):,} test photos: {listing(missing, 3)}. "
            f"Its own ids are such as {ids[0]}. {remedy}"
        )
    uses = Counter(row for rows in found.values() for row in rows)
    if unclear := [key for key, rows in found.items() if len(rows) > 1 or uses[rows[0]] > 1]:
        raise InputError(
            f"It does not have exactly one row for each of {listing(unclear, 3)}. {remedy}"
        )
    return [row for (row,) in found.values()]


def _shared_end(first: str, second: str) -> int:
    """Count the parts that two paths end in alike."""
    same = map(str.__eq__, first.split("/")[::-1], second.split("/")[::-1])
    return sum(takewhile(bool, same))
