"""One vector for each photo, and the file that holds them. See docs/files.md."""

import zipfile
import zlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import BinaryIO

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rovebench.errors import InputError, listing
from rovebench.files import naming, replacing
from rovebench.names import name_key

FORMAT_VERSION = 1
ARRAYS = ("format_version", "embeddings", "labels", "ids", "model")
MAX_UNPACKED_BYTES = 8 * 2**30

_LONGEST_MODEL = 1000
_HOW_TO_SAVE = "Save it with numpy.savez(path, embeddings=vectors, labels=species_names)."
_NO_NAME = ("", "nan", "None", "<NA>")  # what an empty cell of a table becomes as a string
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, TokenError, MemoryError)


@dataclass(frozen=True, eq=False)
class Embeddings:
    """Row i of `vectors` embeds the photo `ids[i]`, which shows the species `labels[i]`."""

    vectors: NDArray[np.floating]
    labels: tuple[str, ...]
    ids: tuple[str, ...] | None = None
    model: str | None = None  # names what made the vectors; equal texts mean comparable vectors


def checked_vectors(vectors: ArrayLike, rows: int) -> NDArray[np.floating]:
    """Return the vectors as a float array, if they are `rows` rows of finite numbers."""
    array = np.asarray(vectors)
    if array.dtype.kind not in "fiub" or array.ndim != 2 or array.size == 0:
        raise InputError(
            f"The embeddings have shape {array.shape} and type {array.dtype}. "
            "Give one row of real numbers for each photo."
        )
    if len(array) != rows:
        raise InputError(f"There are {len(array)} embeddings but {rows} labels. Give one a row.")
    if len(broken := np.flatnonzero(~np.isfinite(array).all(axis=1))):
        raise InputError(
            f"The embeddings hold NaN or infinity in {'row' if len(broken) == 1 else 'rows'} "
            f"{listing(broken)} (counting from 0). Embed those photos again or leave them out."
        )
    return array if array.dtype.kind == "f" else array.astype(np.float64)


def number_species(labels: Iterable[object]) -> tuple[list[str], NDArray[np.intp]]:
    """Return the species, sorted, and each label's place among them.

    Labels that differ only in letter case, quotes or word gaps are one species.
    """
    spellings, places = np.unique([str(label) for label in labels], return_inverse=True)
    keys = [name_key(spelling) for spelling in spellings.tolist()]
    _, first, species = np.unique(keys, return_index=True, return_inverse=True)
    return spellings[first].tolist(), species[places]


def read_embeddings(path: Path | str) -> Embeddings:
    """Read an .npz file with `embeddings`, `labels` and perhaps `ids`. Nothing is unpickled."""
    with naming(path):
        return load_embeddings(Path(path), max_unpacked_bytes=MAX_UNPACKED_BYTES)


def load_embeddings(
    file: Path | BinaryIO, *, max_unpacked_bytes: int, max_rows: int | None = None
) -> Embeddings:
    """Read embeddings within the caller's limits. Errors do not name the file."""
    arrays = _read_arrays(file, max_unpacked_bytes)
    rows = max(arrays[name].size for name in ("labels", "ids") if name in arrays)
    if max_rows is not None and rows > max_rows:
        raise InputError(f"It names {rows:,} photos, and the limit is {max_rows:,}. Use fewer.")
    labels = _names(arrays["labels"], "labels")
    vectors = checked_vectors(arrays["embeddings"], len(labels))
    ids = _names(arrays["ids"], "ids") if "ids" in arrays else None
    if ids is not None and len(ids) != len(labels):
        raise InputError(f"There are {len(ids)} ids but {len(labels)} labels. Give one a row.")
    return Embeddings(vectors, labels, ids, _model(arrays.get("model")))


def write_embeddings(embeddings: Embeddings, path: Path | str) -> None:
    arrays = {
        "format_version": np.array(FORMAT_VERSION),
        "embeddings": checked_vectors(embeddings.vectors, len(embeddings.labels)),
        "labels": np.array(embeddings.labels, dtype=np.str_),
    }
    if embeddings.ids is not None:
        arrays["ids"] = np.array(embeddings.ids, dtype=np.str_)
    if embeddings.model:
        arrays["model"] = np.array(embeddings.model, dtype=np.str_)
    with replacing(Path(path)) as partial, partial.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def _read_arrays(file: Path | BinaryIO, max_unpacked_bytes: int) -> dict[str, np.ndarray]:
    try:
        with zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > max_unpacked_bytes:
                raise InputError(
                    f"It unpacks to more than the limit of {max_unpacked_bytes / 2**20:,g} MB. "
                    "Use fewer photos or columns, or a smaller float type."
                )
            present = [name.removesuffix(".npy") for name in archive.namelist()]
            arrays = {
                name: _read_array(archive, name)
                for name in ARRAYS
                if name != "model" and f"{name}.npy" in archive.namelist()
            }
            with suppress(InputError, KeyError):  # users' files may hold anything under this name
                arrays["model"] = _read_array(archive, "model")
    except OSError as error:
        raise InputError(f"Cannot read it: {error.strerror}. Check the path.") from None
    except InputError:
        raise
    except (*_DAMAGE, ValueError) as error:
        raise InputError(f"It is not a whole .npz file ({error}). {_HOW_TO_SAVE}") from None

    version = arrays.get("format_version", np.array(FORMAT_VERSION))
    if version.size != 1 or version.item() != FORMAT_VERSION:
        raise InputError(
            f"It has format_version {version}, but this rovebench reads {FORMAT_VERSION}. "
            "Upgrade rovebench."
        )
    for name in ("embeddings", "labels"):
        if name not in arrays:
            found = listing(present) or "nothing"
            raise InputError(f"It has no array {name!r}; it holds {found}. {_HOW_TO_SAVE}")
    return arrays


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    try:
        with archive.open(f"{name}.npy") as file:
            return np.lib.format.read_array(file, allow_pickle=False)
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise InputError(f"The array {name!r} is damaged ({error}). {_HOW_TO_SAVE}") from None
        raise InputError(
            f"The array {name!r} holds pickled Python objects, which are unsafe to load. Save "
            f"numpy.asarray({name}, dtype={'float' if name == 'embeddings' else 'str'}) instead."
        ) from None


def _model(array: np.ndarray | None) -> str | None:
    if array is None or array.size != 1 or array.dtype.kind != "U":
        return None
    text = " ".join(array.item()[:_LONGEST_MODEL].split())
    return "".join(filter(str.isprintable, text)) or None


def _names(array: np.ndarray, what: str) -> tuple[str, ...]:
    is_list = array.ndim == 1 or array.shape[1:] == (1,)
    if not is_list or array.dtype.kind not in "USiu" or array.itemsize == 0:
        raise InputError(
            f"The {what} have shape {array.shape} and type {array.dtype}. "
            "Give one string for each photo."
        )
    try:
        text = np.strings.decode(array, "utf-8") if array.dtype.kind == "S" else array
    except UnicodeDecodeError:
        raise InputError(f"The {what} are not UTF-8. Save them as strings.") from None
    names = tuple(str(name).strip() for name in text.ravel().tolist())
    if empty := [row for row, name in enumerate(names) if name in _NO_NAME]:
        raise InputError(f"The {what} are empty in rows {listing(empty)}. Name every row.")
    return names
