"""results.json: its schema, and how it is built from a sweep's trials. See docs/sweeps.md."""

import json
import platform
from collections import defaultdict
from collections.abc import Mapping, Sequence
from importlib import metadata
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from rovebench.data.dataset import Dataset, PhotoSet, Split
from rovebench.methods.settings import Argument, Rank
from rovebench.protocols import Protocol
from rovebench.scores.evaluation import random_tree_scores
from rovebench.tracking.records import UNTRAINED, Stage, Stored, TrialRecord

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
# In every row about embeddings or trees, and null where they do not apply.
_ALWAYS = dict.fromkeys(("recall_at_1", "map_at_r", "nmi", "align", "relative_align"))


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {
        name: metadata.version(name) for name in _PACKAGES
    }


class TrialRow(BaseModel):
    """The defaults are those of a control that needs no trial."""

    trial: str | None = None
    name: str  # what tables show and group by
    method: str
    model: str | None = None
    settings: dict[str, Argument] = {}
    loss: str | None = None
    seed: int | None = None
    deterministic: bool = False
    stage: Stage = "control"

    @model_validator(mode="before")
    @classmethod
    def _named(cls, row: Any) -> Any:
        """Release 1 wrote no name."""
        if isinstance(row, dict):
            return {"name": row.get("loss") or row.get("method")} | row
        return row

    @classmethod
    def of(cls, record: TrialRecord, **more: Any) -> Self:
        trial = record.trial
        return cls(
            trial=trial.id,
            name=trial.name,
            method=UNTRAINED if trial.stage == "control" else trial.method,
            model=record.model,
            settings=trial.settings,
            loss=trial.recipe.loss,
            seed=trial.seed,
            deterministic=trial.deterministic,
            stage=trial.stage,
            **more,
        )


class ScoreRow(TrialRow):
    """Each score is a further field."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, float | None] = Field(init=False)

    split: Split
    rank: Rank | None = None  # only in a classifier's control
    epoch: int | None = None
    converged: bool | None = None

    def score(self, name: str) -> float | None:
        return self.__pydantic_extra__.get(name)


class StoppedRow(TrialRow):
    epoch: int


class FailureRow(TrialRow):
    error: str | None


class DatasetFacts(BaseModel):
    name: str
    fingerprint: str
    simulated: bool
    images: int
    species: int
    splits: dict[Split, list[str]] = {}  # the species of each
    missing_from_tree: list[str] = []
    split_sizes: dict[Split, int] = {}  # for classifiers, which split photos and not species

    @classmethod
    def of(cls, photos: PhotoSet, fingerprint: str, **splits: Any) -> Self:
        return cls(
            name=photos.name,
            fingerprint=fingerprint,
            simulated=photos.simulated,
            images=len(photos.photos),
            species=len(photos.species),
            **splits,
        )


class BackgroundVerdict(BaseModel):
    rank: str
    backbone: str
    verdict: Literal["leak", "clean", "inconclusive"]


class ParentRun(BaseModel):
    experiment_id: str
    run_id: str


class Results(Stored):
    protocol: str
    dataset: DatasetFacts
    config: dict[str, Any]
    versions: dict[str, str]
    runs: list[ScoreRow]
    controls: list[ScoreRow]
    stopped: list[StoppedRow] = Field(default=[])
    failures: list[FailureRow]
    background_check: list[BackgroundVerdict] = Field(default=[])
    mlflow: ParentRun | None = None

    @classmethod
    def of(
        cls,
        records: Sequence[TrialRecord],
        *,
        protocol: str,
        dataset: DatasetFacts,
        config: Mapping[str, Any],
        chance: Sequence[ScoreRow],
    ) -> Self:
        rows = [_score_row(record, split) for record in records for split in record.scores]
        return cls(
            format_version=1,
            protocol=protocol,
            dataset=dataset,
            config=dict(config),
            versions=versions(),
            runs=[row for row in rows if row.stage != "control"],
            controls=[*(row for row in rows if row.stage == "control"), *chance],
            stopped=[
                StoppedRow.of(record, epoch=int(record.curves[-1]["epoch"]))
                for record in records
                if record.status == "stopped"
            ],
            failures=[FailureRow.of(r, error=r.error) for r in records if r.status == "failed"],
        )

    def by_name(self, split: str) -> dict[str, list[ScoreRow]]:
        """Return the rows of each method and control, one a seed, without those of a search."""
        groups = defaultdict(list)
        for row in [*self.runs, *self.controls]:
            if row.split == split and row.stage != "search":
                groups[row.name].append(row)
        return dict(groups)

    def as_json(self) -> dict[str, Any]:
        """Return the file's content, without the fields of the other kind of sweep."""
        return self.model_dump(mode="json", exclude_unset=True)

    def text(self) -> str:
        return json.dumps(self.as_json(), indent=1, ensure_ascii=False, allow_nan=False) + "\n"


def _score_row(record: TrialRecord, split: Split) -> ScoreRow:
    epochs, always = record.chosen_epochs, {} if record.trial.recipe.rank else _ALWAYS
    return ScoreRow.of(
        record,
        split=split,
        epoch=epochs.get(split, epochs.get("val")),
        converged=record.converged.get(split),
        **always | record.scores[split],
    )


def _random_trees(dataset: Dataset, protocol: Protocol) -> list[ScoreRow]:
    if dataset.reference is None:
        return []
    names = TrialRow(trial="random-trees", name=RANDOM_TREES, method=RANDOM_TREES).model_dump()
    rows = []
    for split in dataset.scored_splits:
        if scores := random_tree_scores(
            dataset.reference, dataset.splits[split], protocol=protocol, genera=dataset.genera
        ):
            rows.append(
                ScoreRow(split=split, epoch=None, converged=None, **names | _ALWAYS | scores)
            )
    return rows


def collect_results(
    dataset: Dataset, protocol: Protocol, config: Mapping[str, Any], records: Sequence[TrialRecord]
) -> Results:
    """Return the results of a sweep on held-out species."""
    facts = DatasetFacts.of(
        dataset,
        dataset.fingerprint,
        splits=dataset.splits,
        missing_from_tree=dataset.missing_from_tree,
    )
    chance = _random_trees(dataset, protocol)
    return Results.of(records, protocol=protocol.name, dataset=facts, config=config, chance=chance)
