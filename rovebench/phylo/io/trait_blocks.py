"""Continuous matrices in NEXUS and PHYLIP files, sequential or interleaved."""

import logging
import re
from collections.abc import Collection, Set

import numpy as np

from rovebench.errors import InputError, listing
from rovebench.phylo.io import nexus
from rovebench.phylo.io.trait_cells import cell_value
from rovebench.phylo.traits import TraitMatrix

logger = logging.getLogger(__name__)

PHYLIP_HEADER = re.compile(r"\s*(\d{1,9})[ \t]+(\d{1,9})[ \t]*\n")

_OTHER_DATA = ("trees", "distances", "unaligned", "traits", "assumptions")
_SETTING = re.compile(rf"(\w+)(?:\s*=\s*({nexus.QUOTED}|\([^()]*\)|\S+))?")

Rows = list[tuple[str, list[str]]]


def parse_nexus_matrix(text: str, marks: Set[str]) -> TraitMatrix:
    blocks = nexus.blocks(text)
    position = _continuous_block(blocks)
    block = blocks[position]
    form, size = _settings(block, "format"), _settings(block, "dimensions")
    _require_plain_layout(form)
    if not re.fullmatch(r"\d{1,9}", size.get("nchar", "")):
        raise InputError("The matrix does not state its size. Add: DIMENSIONS NCHAR=<traits>;")
    width = int(size["nchar"])
    if not block.closed:
        raise InputError("The matrix's block has no END. Check that the file is complete.")

    lines = [words for line in block.text_of("matrix").split("\n") if (words := _words(line))]
    missing = marks | {form.get("missing", "?"), form.get("gap", "-")}
    if form.get("interleave", "no").startswith("n"):
        rows = _sequential(lines, width, missing)
    else:
        pages: dict[str, list[str]] = {}
        for name, *cells in lines:
            pages.setdefault(name, []).extend(cells)
        rows = list(pages.items())

    declared = nexus.declared_taxa(blocks, position) if block.name == "characters" else []
    stated = size.get("ntax") or str(len(declared) or len(rows))
    return _matrix(rows, stated, width, missing)


def parse_phylip_matrix(text: str, marks: Set[str]) -> TraitMatrix:
    header, *lines = [words for line in text.split("\n") if (words := line.split())]
    height, width = int(header[0]), int(header[1])
    first_page = lines[:height]
    # In an interleaved file the names are on the first page alone, one on each of its lines.
    if len(lines) > height and all(cell_value(words[0]) is None for words in first_page):
        for index, words in enumerate(lines[height:] if height else []):
            row = first_page[index % height]
            row.extend(words[1:] if words[0] == row[0] else words)
        lines = first_page
    return _matrix(_sequential(lines, width, marks), header[0], width, marks)


def _continuous_block(blocks: list[nexus.Block]) -> int:
    kinds = {
        position: _settings(block, "format").get("datatype", "standard")
        for position, block in enumerate(blocks)
        if block.name in ("data", "characters")
    }
    continuous = [position for position, kind in kinds.items() if kind == "continuous"]
    if len(continuous) > 1:
        raise InputError(f"There are {len(continuous)} continuous matrices. Keep the one to use.")
    if not continuous:
        others = f", only {listing(kinds.values())} data" if kinds else ""
        raise InputError(
            f"There is no continuous matrix{others}. Give a block with DATATYPE=CONTINUOUS."
        )
    unused = [f"its {kind.upper()} matrix" for at, kind in kinds.items() if at not in continuous]
    unused += sorted({f"its {block.name}" for block in blocks if block.name in _OTHER_DATA})
    if unused:
        logger.warning("Only the file's continuous matrix is used, not %s.", listing(unused))
    return continuous[0]


def _settings(block: nexus.Block, keyword: str) -> dict[str, str]:
    pairs = _SETTING.findall(block.text_of(keyword).lower())
    return {key: value.strip("'\"") for key, value in pairs}


def _require_plain_layout(form: dict[str, str]) -> None:
    remedies = {
        "transpose": "write it with one taxon a row",
        "nolabels": "start each row with its taxon's name",
    }
    if len(re.findall(r"\w+", form.get("items", ""))) > 1:
        remedies["items"] = "write it with one value a cell"
    for key, remedy in remedies.items():
        if form.get(key, "no") != "no":
            raise InputError(f"A matrix with FORMAT {key.upper()} cannot be read: {remedy}.")


def _words(line: str) -> list[str]:
    # Outside a line with quotes, "1,5" stays whole, so that the error can show it.
    return nexus.tokens(line) if "'" in line or '"' in line else line.split()


def _sequential(lines: list[list[str]], width: int, missing: Collection[str]) -> Rows:
    rows: Rows = []
    for words in lines:
        is_unfinished = rows and len(rows[-1][1]) < width
        if is_unfinished and cell_value(words[0], missing=missing) is not None:
            rows[-1][1].extend(words)
            continue
        # A name with unquoted spaces takes the words up to the first value.
        start = 1
        while len(words) - start > width and cell_value(words[start], missing=missing) is None:
            start += 1
        rows.append((" ".join(words[:start]), words[start:]))
    return rows


def _matrix(rows: Rows, height: str, width: int, missing: Collection[str]) -> TraitMatrix:
    values = []
    for taxon, cells in rows:
        # A comma is never a thousands mark here: "1,234" was written with a decimal comma.
        numbers = [None if "," in cell else cell_value(cell, missing=missing) for cell in cells]
        if None in numbers:
            raise InputError(
                f"{taxon} has {cells[numbers.index(None)][:40]!r}, which is not a number. Give "
                "continuous values with decimal points, and ? for a missing one."
            )
        if len(cells) != width:
            raise InputError(
                f"{taxon} has {len(cells)} values, but the file declares {width} traits. "
                "Correct the count, or write ? for each missing value."
            )
        values.append(numbers)
    if str(len(rows)) != height.lstrip("0"):
        raise InputError(
            f"The matrix has {len(rows)} rows, but the file declares {height} taxa. "
            "Check that it is complete, or correct the count."
        )
    return TraitMatrix(tuple(taxon for taxon, _ in rows), np.array(values, dtype=np.float64))
