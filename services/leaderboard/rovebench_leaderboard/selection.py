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
from rovebench_leaderboard.forms import Definition, ListedPhoto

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
    if others := len(ids) - len(rows):
        logger.warning("%s: %d photos are not test photos, and are not sent.", file, others)
    if moved := [
        (ids[r], p.id) for r, p in zip(rows, photos, strict=True) if ids[r] != id_key(p.id)
    ]:
        text = "%s: %d photos are matched by species and file name, such as %s to %s."
        logger.warning(text, file, len(moved), *moved[0])
    chosen, upload = given.take(rows), io.BytesIO()
    np.savez(upload, embeddings=chosen.vectors, labels=chosen.labels, ids=[p.id for p in photos])
    return upload.getvalue()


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
