"""The datasets of a sweep, each as each of its folds splits it."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from rovebench.data.dataset import Dataset
from rovebench.data.opening import read_folds
from rovebench.errors import InputError
from rovebench.protocols import protocol_named
from rovebench.storage import is_remote, local_copy
from rovebench.tracking.records import path_safe
from rovebench.workflows.sweep.config import SweepConfig


class Part(NamedTuple):
    place: str  # as it was given, so that another machine can fetch it
    dataset: Dataset


def read_place(config: SweepConfig, place: str) -> tuple[Dataset, ...]:
    return read_folds(
        local_copy(place),
        split_seed=config.split_seed,
        skip_unreadable=config.skip_unreadable,
        protocol=protocol_named(config.protocol),
        folds=config.folds,
    )


def read_parts(config: SweepConfig) -> list[Part]:
    """Datasets of one name, such as a/photos and b/photos, become a-photos and b-photos."""
    read = {place: read_place(config, place) for place in config.data}
    counts = Counter(path_safe(folds[0].name).lower() for folds in read.values())
    parts: list[Part] = []
    for place, folds in read.items():
        name = folds[0].name
        if counts[path_safe(name).lower()] > 1:
            above = folds[0].root.parent.name
            name = f"{place.rstrip('/').split('/')[-2] if is_remote(place) else above}-{name}"
        for other in parts:
            if other.dataset.fingerprint == folds[0].fingerprint:
                raise InputError(
                    f"{other.place} and {place} are the same dataset, which would count twice. "
                    "Leave one out."
                )
            if path_safe(other.dataset.name).lower() == path_safe(name).lower():
                raise InputError(f"{other.place} and {place} are both called {name}. Rename one.")
        parts += [Part(place, replace(fold, name=name)) for fold in folds]
    return parts
