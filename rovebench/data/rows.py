"""Photos as the rows of embeddings, and choosing rows by what is known of them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from rovebench.data.dataset import Photo, PhotoSet
from rovebench.embeddings import UNDETERMINED, Embeddings
from rovebench.errors import InputError, listing
from rovebench.names import genus_of, key_among, spelling_key
from rovebench.tables import column_key
from rovebench.tables.columns import plain_sex

# A row must have, in each column, the value or one of the values.
Where = Mapping[str, str | Sequence[str]]


def embeddings_of(photos: Sequence[Photo], vectors: NDArray[np.floating]) -> Embeddings:
    """Return the photos' vectors with all that is known of the photos."""
    specimens, views = (tuple(p.specimen for p in photos), tuple(p.view for p in photos))
    titles = dict.fromkeys(title for photo in photos for title in photo.columns)
    return Embeddings(
        vectors,
        tuple(photo.species or UNDETERMINED for photo in photos),
        tuple(photo.id for photo in photos),
        specimens=specimens if any(specimens) else None,
        views=views if any(views) else None,
        columns={title: tuple(p.columns.get(title, "") for p in photos) for title in titles},
        undetermined=tuple(sorted({p.species or UNDETERMINED for p in photos if not p.determined})),
    )


def before_embedding(photos: PhotoSet) -> Embeddings:
    """Return the rows with no numbers yet, so that names can be checked before slow work."""
    every = photos.with_undetermined
    return embeddings_of(every, np.empty((len(every), 0)))


def parse_where(conditions: Iterable[str]) -> dict[str, list[str]]:
    where = defaultdict(list)
    for condition in conditions:
        title, equals, value = condition.partition("=")
        if not (equals and column_key(title)):
            raise InputError(f"--where {condition!r} must be COLUMN=VALUE, as in sex=male.")
        where[column_key(title)].append(value.strip())
    return dict(where)


def known_columns(embeddings: Embeddings) -> dict[str, Sequence[str]]:
    """Return the columns by their keys, with the sex in plain words."""
    own = {"species": embeddings.labels, "specimen": embeddings.specimens, "view": embeddings.views}
    columns: dict[str, Sequence[str]] = {
        column_key(title): cells
        for title, cells in (*embeddings.columns.items(), *own.items())
        if cells is not None
    }
    if "sex" in columns:
        columns["sex"] = [plain_sex(cell) for cell in columns["sex"]]
    return columns


def column(embeddings: Embeddings, title: str) -> Sequence[str]:
    """Without a column of that name, the genus is the first word of the species."""
    columns, key = known_columns(embeddings), column_key(title)
    if key == "genus":
        stated = columns.get(key, [""] * len(embeddings.labels))
        return [
            cell or genus_of(name) for cell, name in zip(stated, embeddings.labels, strict=True)
        ]
    if key not in columns:
        raise InputError(
            f"There is no column {title!r}, only {listing(columns)}. Add it to the photos' "
            "manifest, and embed them again if this is a file of embeddings."
        )
    return columns[key]


def rows_where(embeddings: Embeddings, where: Where) -> NDArray[np.bool_]:
    chosen = np.ones(len(embeddings.labels), dtype=bool)
    keys_of = {"species": key_among(embeddings.settled().labels), "sex": plain_sex}
    for title, wanted in where.items():
        key = keys_of.get(column_key(title), spelling_key)
        cells = column(embeddings, title)
        keys = np.array([key(str(cell)) for cell in cells])
        values = [wanted] if isinstance(wanted, str) else wanted
        for value in values:
            if key(value) not in keys[chosen]:
                others = "" if chosen.all() else " that meets the earlier conditions"
                found = sorted(set(compress(cells, chosen)))
                raise InputError(
                    f"No photo{others} has {title}={value}. The values are "
                    f"{listing(map(repr, found))}. Give one of those."
                )
        chosen &= np.isin(keys, [key(value) for value in values])
    return chosen


def embeddings_where(embeddings: Embeddings, where: Where) -> Embeddings:
    return embeddings.take(rows_where(embeddings, where)) if where else embeddings


def photos_where(photos: PhotoSet, where: Where) -> PhotoSet:
    if not where:
        return photos
    chosen = rows_where(before_embedding(photos), where)
    return replace(
        photos,
        photos=tuple(compress(photos.photos, chosen)),
        undetermined=tuple(compress(photos.undetermined, chosen[len(photos.photos) :])),
    )
