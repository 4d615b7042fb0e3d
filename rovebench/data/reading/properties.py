"""`dataset.yaml`: what a dataset says about itself."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

import yaml

from rovebench.data.catalogue import PUBLISHED, Published
from rovebench.data.dataset import Flip, Split
from rovebench.data.reading.folders import SPLIT_NAMES
from rovebench.errors import InputError, listing
from rovebench.yaml_files import read_yaml

FORMAT_VERSION = 1
MOST_BYTES = 10_000
_CHOICES: dict[str, tuple[str, ...]] = {
    "format_version": (str(FORMAT_VERSION),),
    "flip": get_args(Flip),
    "simulated": ("true", "false", "yes", "no"),
    "tree": ("taxonomy",),
    "names": ("as-written",),
    "published": tuple(PUBLISHED),
}


@dataclass(frozen=True)
class Properties:
    flip: Flip | None = None
    simulated: bool = False
    tree_from_taxonomy: bool = False
    names_as_written: bool = False
    published: Published | None = None
    split: Mapping[Split, list[str]] = field(default_factory=dict)  # the taxa of each


def read_properties(path: Path) -> Properties:
    example = "Write one setting a line, such as `flip: vertical`."
    document = read_yaml(path, most_bytes=MOST_BYTES)
    if document is None:
        return Properties()
    not_plain = InputError(f"{path} does not hold plain settings. {example}")
    if not isinstance(document, yaml.MappingNode):
        raise not_plain
    splits = [value for key, value in document.value if _word(key) in ("split", "splits")]
    pairs = [pair for pair in document.value if _word(pair[0]) not in ("split", "splits")]
    if not all(isinstance(node, yaml.ScalarNode) for pair in pairs for node in pair):
        raise not_plain

    settings: dict[str, str] = {}
    faults: list[str] = []
    split = _taxa_of_splits(splits, faults)
    for key, value in (map(_word, pair) for pair in pairs):
        if key in SPLIT_NAMES:
            faults.append(f"{key} belongs, indented, under a line `split:`.")
        elif key not in _CHOICES:
            faults.append(f"{key!r} is no setting; use {listing([*_CHOICES, 'split'])}.")
        elif key == "format_version" and value not in _CHOICES[key]:
            faults.append(f"its format_version is {value!r}, not 1; upgrade rovebench.")
        elif value not in _CHOICES[key]:
            faults.append(f"{key} is {value!r}; use one of {listing(_CHOICES[key])}.")
        elif settings.setdefault(key, value) != value:
            faults.append(f"{key} is set twice; keep one.")
    if faults:
        raise InputError("\n".join(f"{path}: {fault}" for fault in faults))
    flip = next((flip for flip in get_args(Flip) if flip == settings.get("flip")), None)
    return Properties(
        flip=flip,
        simulated=settings.get("simulated") in ("true", "yes"),
        tree_from_taxonomy="tree" in settings,
        names_as_written="names" in settings,
        published=PUBLISHED.get(settings.get("published", "")),
        split=split,
    )


def names_as_written(folder: Path) -> bool:
    """Tell the reader of a table how the dataset around it wants its names taken."""
    with suppress(InputError, OSError):  # reading the dataset reports these
        for file in sorted(folder.glob("*.[Yy]*")):
            if file.name.lower() in ("dataset.yaml", "dataset.yml"):
                return read_properties(file).names_as_written
    return False


def _word(node: yaml.Node) -> str:
    return node.value.strip().lower() if isinstance(node, yaml.ScalarNode) else ""


def _taxa_of_splits(nodes: list[yaml.Node], faults: list[str]) -> dict[Split, list[str]]:
    example = "under `split:`, write indented lines such as `test: Xantholininae, Othiini`."
    if not all(isinstance(node, yaml.MappingNode) for node in nodes):
        faults.append(f"split does not name the taxa of each split; {example}")
        return {}
    taxa: dict[Split, list[str]] = {}
    for key, value in (pair for node in nodes for pair in node.value):
        items = value.value if isinstance(value, yaml.SequenceNode) else [value]
        split = SPLIT_NAMES.get(_word(key))
        if split is None:
            faults.append(f"{_word(key)!r} is no split; use train, val or test.")
        elif split in taxa:
            faults.append(f"the {split} split is set twice; keep one.")
        elif not items or not all(map(_word, items)):
            faults.append(f"the {split} split is not a list of taxa; {example}")
        else:
            names = (name.strip() for item in items for name in re.split("[,;]", item.value))
            taxa[split] = [name for name in names if name]
    return taxa
