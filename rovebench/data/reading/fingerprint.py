"""The hash that says whether two results were scored on the same data."""

import hashlib
import json
from collections.abc import Iterable, Mapping

from rovebench.data.dataset import Photo, Split
from rovebench.names import spelling_key
from rovebench.phylo.tree import Tree


def fingerprint(
    photos: Iterable[Photo],
    splits: Mapping[Split, Iterable[str]],
    reference: Tree | None,
    leaf_of: Mapping[str, str],
) -> str:
    """Hash the photos' bytes, their labels, the split and the tree with each species' leaf.

    File names, the layout, the spelling of names and the order of branches play no part.
    Stored results depend on this exact recipe.
    """
    digests: dict[str, list[str]] = {}
    for photo in photos:
        digests.setdefault(photo.species, []).append(photo.digest)
    species = sorted(
        (spelling_key(name), split, spelling_key(leaf_of.get(name, "")), sorted(digests[name]))
        for split, names in splits.items()
        for name in names
    )
    return _hash(["rovebench-dataset-1", species, reference and _tree_hash(reference)])


def with_specimens(base: str, photos: Iterable[Photo]) -> str:
    """Also hash which photos show one specimen, for a protocol whose retrieval depends on it."""
    digests: dict[tuple[str, str], list[str]] = {}
    for photo in photos:
        if photo.specimen:
            digests.setdefault((photo.species, photo.specimen), []).append(photo.digest)
    together = sorted(sorted(group) for group in digests.values() if len(group) > 1)
    return _hash(["rovebench-dataset-2", base, together])


def _tree_hash(tree: Tree) -> str:
    hashes: list[str] = []
    for node, children in enumerate(tree.children()):
        below = sorted(hashes[child] for child in children) or spelling_key(tree.taxa[node])
        # Rounded, because pruning adds lengths up and programs print them to different depths.
        length = "" if tree.lengths is None or node == tree.root else f"{tree.lengths[node]:.5g}"
        hashes.append(_hash([below, length]))
    return hashes[-1]


def _hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()
