"""Reading a tree that R saved: ape's `phylo`, in an .rda or .rds file. No R code is run."""

import bz2
import gzip
import lzma
import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rovebench.errors import InputError
from rovebench.phylo.tree import Tree

R_SUFFIXES = (".rda", ".rdata", ".rds")
_MOST_BYTES = 100_000_000
_OPENERS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZ": bz2.open,
    b"\xfd7": lzma.open,
}


def read_r_tree(path: Path) -> Tree:
    import rdata

    try:
        with path.open("rb") as file:
            opener = _OPENERS.get(file.read(2), open)
        with opener(path, "rb") as file:  # rdata would unpack it with no limit
            content = file.read(_MOST_BYTES + 1)
        if len(content) > _MOST_BYTES or content[:2] in _OPENERS:
            raise ValueError(f"it may unpack to over {_MOST_BYTES:,} bytes")
        with warnings.catch_warnings(action="ignore"):  # of each R class that it leaves a list
            parsed = rdata.parser.parse_data(content)
            saved = rdata.conversion.convert(parsed, constructor_dict={})
        trees = [
            found
            for found in (saved, *saved.values())
            if isinstance(found, Mapping) and "tip.label" in found
        ]
        if len(trees) != 1:
            raise ValueError(f"it holds {len(trees)} trees")
        return _from_edges(trees[0])
    except Exception as error:  # rdata raises many kinds on a damaged file
        raise InputError(
            f"Cannot read a tree from {path.name}: {error!r}. Give a file with one `phylo` object, "
            "or with Newick text."
        ) from None


def _from_edges(phylo: Mapping[str, Any]) -> Tree:
    """ape numbers the leaves from 1, and the root next."""
    taxa = tuple(map(str, phylo["tip.label"]))
    above, below = np.asarray(phylo["edge"], dtype=np.int64).T - 1
    children = defaultdict(list)
    for parent, child in zip(above.tolist(), below.tolist(), strict=True):
        children[parent].append(child)
    nodes = len(below) + 1
    if sorted([*below, len(taxa)]) != [*range(nodes)] or len(set(taxa)) < len(taxa):
        raise ValueError("its edges are no tree, or a name is repeated")
    inner = [len(taxa)]
    for node in inner:
        inner += [child for child in children[node] if child >= len(taxa)]
    if len(taxa) + len(inner) < nodes or any(len(children[node]) < 2 for node in inner):
        raise ValueError("a node is cut off, or has fewer than two children")
    number = np.argsort([*range(len(taxa)), *reversed(inner)])
    parents, lengths = np.full(nodes, -1), np.zeros(nodes)
    parents[number[below]] = number[above]
    lengths[number[below]] = phylo.get("edge.length", 0)
    return Tree(taxa, parents, lengths if "edge.length" in phylo else None)
