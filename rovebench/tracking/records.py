"""What a sweep keeps of each trial. See docs/sweeps.md for the layout."""

import hashlib
import json
import re
from collections.abc import Container, Mapping
from dataclasses import asdict
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from rovebench.data.dataset import Split
from rovebench.errors import InputError
from rovebench.methods.settings import Recipe
from rovebench.protocols import Protocol
from rovebench.scores.epochs import best_point, deciding_score, merit
from rovebench.storage import Storage

Stage = Literal["search", "final", "control"]
UNTRAINED = "untrained backbone"
_FOR_EMBEDDINGS = ("embedding_size", "loss_learning_rate", "accumulate", "select_by")
# A leaderboard reads these of an entry's settings, whether or not the method has them.
_OURS = ("method", "method_source", "select_by", "backbone", "weights", "model")


def learned_nothing(names: str, datasets: str) -> str:
    return (
        f"The training loss of {names} was always 0 on {datasets}, so nothing was learned there. "
        "With one photo a species, a loss on pairs needs --augment; or try a larger margin."
    )


def apart_from(taken: Container[str], arguments: Mapping[str, Any] | None) -> dict[str, Any]:
    """Rename the arguments of a user's class whose names mean something else to rovebench."""
    return {f"argument.{n}" if n in taken else n: value for n, value in (arguments or {}).items()}


def path_safe(name: str) -> str:
    return re.sub(r"[^\w.-]+", "_", name).lstrip(".")[:100]


class Stored(BaseModel):
    """A JSON file of a sweep."""

    format_version: Literal[1] = 1

    @classmethod
    def load(cls, file: Storage, remedy: str = "Restore it, or use another --out.") -> Self | None:
        if not file.exists():
            return None
        try:
            return cls.model_validate_json(file.read())
        except ValidationError as error:
            problem = error.errors()[0]
            if problem["loc"] == ("format_version",) and problem["input"] != "1":
                raise InputError(f"A newer rovebench wrote {file}. Upgrade to read it.") from None
            cause = ": ".join(filter(None, [".".join(map(str, problem["loc"])), problem["msg"]]))
            raise InputError(f"{file} is damaged or not rovebench's ({cause}). {remedy}") from None

    def save(self, file: Storage) -> None:
        file.write(self.model_dump_json(indent=1).encode())


class Trial(BaseModel):
    model_config = ConfigDict(frozen=True)

    recipe: Recipe
    weights: str  # the origin of the backbone's weights; empty for a method without one
    seed: int
    stage: Stage
    deterministic: bool = False  # no seed changes it, so it is the only trial of its method
    row: str | None = None  # its name in tables, where that is not simply its method's
    # Only in a study: where it is fitted and scored.
    dataset: str | None = None
    fold: int | None = None
    fingerprint: str | None = None

    @property
    def name(self) -> str:
        """What tables call the method."""
        recipe = self.recipe
        if recipe.rank:
            return f"{recipe.backbone} {recipe.rank} {recipe.shown}"
        return self.row or recipe.method or recipe.loss or UNTRAINED

    @property
    def settings(self) -> dict[str, Any]:
        recipe = self.recipe
        settings = {**asdict(recipe), "weights": self.weights}
        if recipe.loss is None:
            backbone = ("backbone", "weights") if self.weights else ()
            own = ("method_source", "select_by") if recipe.method_source else ()
            names = ("method", *own, *backbone, "image_size")
            settings = {name: settings[name] for name in names}
            settings |= apart_from(_OURS, recipe.arguments)
        else:
            settings |= {"arguments": None} | apart_from((*_OURS, *settings), recipe.arguments)
        unused = _FOR_EMBEDDINGS if recipe.rank else ()
        return {n: value for n, value in settings.items() if value is not None and n not in unused}

    @property
    def method(self) -> str:
        """What results.json calls the method: in a sweep, a plain loss with its settings' hash."""
        return self.name if self.row or self.dataset or self.recipe.method else self.hashed_name

    @property
    def hashed_name(self) -> str:
        """A name for all the settings but the seed, which can be part of a path."""
        facts = [self.settings, self.row] if self.row else self.settings
        digest = hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()
        recipe = self.recipe
        if self.row or recipe.method:
            return f"{path_safe(self.name)}-{digest[:8]}"
        kind = f"{recipe.rank}-{recipe.shown}" if recipe.rank else recipe.loss or "untrained"
        return f"{kind}-{recipe.backbone}-{digest[:8]}"

    @property
    def part(self) -> str:
        """The dataset and fold of a study's trial, in words."""
        return (self.dataset or "") + ("" if self.fold is None else f" fold {self.fold}")

    @property
    def id(self) -> str:
        dataset = f"{path_safe(self.dataset)}-" if self.dataset else ""
        fold = "" if self.fold is None else f"fold{self.fold}-"
        return f"{dataset}{fold}{self.hashed_name}-seed{self.seed}"

    @property
    def label(self) -> str:
        search = f" search {self.hashed_name[-8:]}" if self.stage == "search" else ""
        lone = self.stage == "control" or self.deterministic
        label = self.name + search + ("" if lone else f" seed {self.seed}")
        return f"{self.part}: {label}" if self.dataset else label

    @property
    def leaves_only_curves(self) -> bool:
        """A study has hundreds of search trials, whose models and trees nobody would use."""
        return self.stage == "search" and self.dataset is not None

    @property
    def splits(self) -> tuple[Split, ...]:
        return ("val",) if self.stage == "search" else ("val", "test")


class TrialRecord(Stored):
    model_config = ConfigDict(ser_json_inf_nan="strings")  # an own method may log NaN

    trial: Trial
    # A trial is "trained" until its scores are in; a search may leave a poor one "stopped".
    status: Literal["trained", "finished", "stopped", "failed"]
    error: str | None = None
    model: str | None = None  # as its embeddings name it
    curves: list[dict[str, float]] = []
    chosen_epochs: dict[Split, int] = {}
    chosen_by: str | None = None  # `select_by`, or the tree score where nothing can be retrieved
    scores: dict[Split, dict[str, float]] = {}
    converged: dict[Split, bool] = {}
    scoring: dict[str, Any] = {}  # the settings that its trees were inferred with
    machine: dict[str, str | int] = {}
    seconds: dict[str, float] = {}

    @property
    def trained(self) -> bool:
        """Whether the model and its embeddings are stored, even if scoring them failed."""
        return "training" in self.seconds

    @property
    def loss_always_zero(self) -> bool:
        return {point["train_loss"] for point in self.curves if "train_loss" in point} == {0}

    def is_complete(self, scoring: Mapping[str, Any]) -> bool:
        scored = self.status == "finished" and self.scoring == scoring
        return scored or self.status == "stopped"

    def validation_score(self, protocol: Protocol) -> float:
        """Return the score that its epoch was chosen by, which is what a search compares."""
        split, score = deciding_score(protocol, self.trial.recipe.select_by, "val")
        return merit(best_point(self.curves, split, score), split, score)

    def failed(self, error: str) -> "TrialRecord":
        unscored: dict[str, Any] = {"scores": {}, "converged": {}}
        return self.model_copy(update={"status": "failed", "error": error, **unscored})
