"""Reading and writing matrices of continuous traits. See docs/files.md."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from rovebench.errors import InputError
from rovebench.files import naming, read_text, replacing
from rovebench.phylo.io import nexus
from rovebench.phylo.io.newick import require_distinct
from rovebench.phylo.io.trait_blocks import PHYLIP_HEADER, parse_nexus_matrix, parse_phylip_matrix
from rovebench.phylo.io.trait_tables import parse_trait_table
from rovebench.phylo.traits import TraitMatrix

_NEXUS_START = re.compile(r"\s*(?:\[[^\]]*\]\s*)?(?:#\s*nexus|begin\s+\w+\s*;)", re.IGNORECASE)
_TNT_COMMAND = re.compile(r"(?:^|;)[ \t]*xread\b", re.IGNORECASE | re.MULTILINE)
_TNT_REFUSAL = (
    "TNT matrices are not read, because their cells may be ranges or discrete states. "
    "Give the continuous traits as CSV or NEXUS, with one number a cell."
)
_TNT_LARGEST_VALUE = 65


def read_matrix(path: Path | str) -> TraitMatrix:
    """Read a NEXUS, PHYLIP, CSV or TSV matrix, whichever its content shows it to be."""
    path = Path(path)
    if path.suffix.lower() == ".tnt":
        raise InputError(f"{path}: {_TNT_REFUSAL}")
    text = read_text(path)
    with naming(path):
        if _NEXUS_START.match(text):
            matrix = parse_nexus_matrix(text)
        elif PHYLIP_HEADER.match(text):
            matrix = parse_phylip_matrix(text)
        elif _TNT_COMMAND.search(text):
            raise InputError(_TNT_REFUSAL)
        else:
            matrix = parse_trait_table(text)
        if np.isnan(matrix.values).all():
            raise InputError("The matrix has no values. Give each taxon at least one number.")
        require_distinct(matrix.taxa)
    return matrix


def write_matrix(matrix: TraitMatrix, path: Path | str) -> None:
    """Write the matrix as NEXUS or TNT, by the suffix of the path."""
    path = Path(path)
    formats: dict[str, Callable[[TraitMatrix], str]] = {
        ".nex": _format_nexus,
        ".tnt": _format_tnt,
    }
    if path.suffix.lower() not in formats:
        raise InputError(f"{path}: Unknown matrix format. End the name in .nex or .tnt.")
    with replacing(path) as partial:
        partial.write_text(formats[path.suffix.lower()](matrix), encoding="utf-8")


def _cells(values: np.ndarray, missing: str, form: Callable[[float], str]) -> Iterator[list[str]]:
    for row in values.tolist():
        yield [missing if math.isnan(value) else form(value) for value in row]


def _format_nexus(matrix: TraitMatrix) -> str:
    height, width = matrix.values.shape
    rows = zip(matrix.taxa, _cells(matrix.values, "?", repr), strict=True)
    lines = [
        *("#NEXUS", "", "begin data;", f"dimensions ntax={height} nchar={width};"),
        *("format datatype=Continuous missing=?;", "matrix"),
        *(" ".join([nexus.as_token(taxon), *cells]) for taxon, cells in rows),
        *(";", "end;", ""),
    ]
    return "\n".join(lines)


def _format_tnt(matrix: TraitMatrix) -> str:
    # TNT holds continuous values from 0 to 65, to three decimals. One factor for all columns
    # keeps their relative weights.
    shifted = matrix.values - np.fmin.reduce(matrix.values, axis=0)
    widest = np.fmax.reduce(shifted, axis=None)
    power = math.floor(math.log10(_TNT_LARGEST_VALUE / widest)) if widest > 0 else 0
    names = _tnt_names(matrix.taxa)
    rows = zip(names, _cells(shifted * 10.0**power, "?", "{:.3f}".format), strict=True)
    lines = [
        *(f"taxname +{max(32, *(len(name) + 1 for name in names))};", "nstates cont;", "xread"),
        f"'Each trait minus its least value, times 1e{power}'",
        *(f"{shifted.shape[1]} {len(names)}", "&[cont]"),
        *(" ".join([name, *cells]) for name, cells in rows),
        *(";", "proc /;", ""),
    ]
    return "\n".join(lines)


def _tnt_names(taxa: tuple[str, ...]) -> list[str]:
    """Return distinct names that TNT takes: it has no quotes, and reads numbers as indices."""
    names: dict[str, str] = {}
    for taxon in taxa:
        letters = unicodedata.normalize("NFKD", taxon).encode("ascii", "ignore").decode()
        name = re.sub(r"[^\w.]+", "_", letters).strip("_")
        name = name if name[:1].isalpha() else f"taxon_{name}"
        while name.lower() in names:
            name += f"_{len(names) + 1}"
        names[name.lower()] = name
    return list(names.values())
