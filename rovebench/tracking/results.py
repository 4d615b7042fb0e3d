"""The content of results.json."""

import platform
from collections.abc import Iterable
from importlib import metadata
from typing import Any

from rovebench.data.dataset import Dataset
from rovebench.protocols import Protocol
from rovebench.scores.evaluation import random_tree_scores
from rovebench.tracking.records import UNTRAINED, TrialRecord

FORMAT_VERSION = 1
RANDOM_TREES = "random trees"

_PACKAGES = (
    "rovebench",
    "torch",
    "timm",
    "pytorch-metric-learning",
    "numpy",
    "numba",
    "pillow",
    "ray",
)
# Present in every row, and null where they do not apply.
_ALWAYS = dict.fromkeys(("recall_at_1", "map_at_r", "nmi", "align", "relative_align", "converged"))


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {
        name: metadata.version(name) for name in _PACKAGES
    }


def _identified(record: TrialRecord) -> dict[str, Any]:
    trial = record.trial
    return {
        "trial": trial.id,
        "method": trial.method if trial.recipe.loss else UNTRAINED,
        "settings": trial.settings,
        "loss": trial.recipe.loss,
        "seed": trial.seed,
        "stage": trial.stage,
    }


def score_rows(record: TrialRecord) -> list[dict[str, Any]]:
    epochs = record.chosen_epochs
    return [
        _identified(record)
        | {"split": split, "epoch": epochs.get(split, epochs.get("val"))}
        | found
        for split, found in record.scores.items()
    ]


def failure_rows(records: Iterable[TrialRecord]) -> list[dict[str, Any]]:
    failed = (record for record in records if record.status == "failed")
    return [_identified(record) | {"error": record.error} for record in failed]


def _rows(record: TrialRecord) -> list[dict[str, Any]]:
    return [
        row
        | {name: row.get(name) for name in _ALWAYS}
        | {"converged": record.converged.get(row["split"])}
        for row in score_rows(record)
    ]


def _random_rows(dataset: Dataset, protocol: Protocol) -> list[dict[str, Any]]:
    if dataset.reference is None:
        return []
    names = {"trial": "random-trees", "method": RANDOM_TREES, "settings": {}, "stage": "control"}
    rows = []
    for split in dataset.scored_splits:
        if scores := random_tree_scores(
            dataset.reference, dataset.splits[split], protocol=protocol, genera=dataset.genera
        ):
            nothing = dict.fromkeys(("loss", "seed", "epoch"))
            rows.append(names | nothing | {"split": split} | _ALWAYS | scores)
    return rows


def collect_results(
    dataset: Dataset, protocol: Protocol, config: dict[str, Any], records: Iterable[TrialRecord]
) -> dict[str, Any]:
    records = list(records)
    rows = [row for record in records for row in _rows(record)]
    return {
        "format_version": FORMAT_VERSION,
        "protocol": protocol.name,
        "dataset": {
            "name": dataset.name,
            "fingerprint": dataset.fingerprint,
            "simulated": dataset.simulated,
            "images": len(dataset.photos),
            "species": len(dataset.species),
            "splits": {split: list(species) for split, species in dataset.splits.items()},
            "missing_from_tree": list(dataset.missing_from_tree),
        },
        "config": config,
        "versions": versions(),
        "runs": [row for row in rows if row["stage"] != "control"],
        "controls": [row for row in rows if row["stage"] == "control"]
        + _random_rows(dataset, protocol),
        "stopped": [
            _identified(record) | {"epoch": int(record.curves[-1]["epoch"])}
            for record in records
            if record.status == "stopped"
        ],
        "failures": failure_rows(records),
    }
