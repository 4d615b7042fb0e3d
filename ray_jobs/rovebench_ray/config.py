"""The settings of a sweep, as its flags and its YAML file give them."""

import math
import os
import re
from collections.abc import Mapping
from dataclasses import fields
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    model_validator,
)

from rovebench.learning.losses import LOSSES, loss_name
from rovebench.learning.settings import Execution, Precision, Recipe, SelectionScore
from rovebench.protocols import STANDARD_1, protocol_named

T = TypeVar("T")

SEARCHABLE = ("learning_rate", "loss_learning_rate", "weight_decay", "batch_size", "embedding_size")
MOST_TRIALS = 10_000
# The data and the backbone are told apart by their hashes, wherever they lie. With other
# tree_moves, every trial is scored again.
_MAY_CHANGE = {
    *("data", "backbone", "out", "storage", "skip_unreadable", "ray_address", "workers"),
    *("cpus_per_worker", "gpus_per_worker", "concurrent_trials", "checkpoint_seconds"),
    *("chunk_size", "compile", "tree_moves"),
}


def _no_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


def _listed(value: Any) -> Any:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return value if isinstance(value, list | tuple) else [value]


def _distinct(values: tuple[T, ...]) -> tuple[T, ...]:
    if not values:
        raise ValueError("needs at least one value")
    if len(set(values)) < len(values):
        raise ValueError("has a value twice")
    return values


def _sizes(value: Any) -> Any:
    items = _listed(value)
    if any(str(item).startswith("0") for item in items[1:]):
        raise ValueError("seems to have a thousands separator. Write 2048, not 2,048")
    return value


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


_NUMBER = BeforeValidator(_no_flag)
_ANY_CASE = BeforeValidator(_lower)
Count = Annotated[int, Field(ge=1, le=1_000_000), _NUMBER]
Seed = Annotated[int, Field(ge=0, lt=2**31), _NUMBER]
Rate = Annotated[float, Field(gt=0), _NUMBER]
Place = Annotated[str, Field(min_length=1), AfterValidator(os.path.expanduser)]
Values = Annotated[tuple[T, ...], BeforeValidator(_listed), AfterValidator(_distinct)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Range(Settings):
    """Searched on a logarithmic scale."""

    low: Rate
    high: Rate

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low >= self.high:
            raise ValueError("low must be below high")
        return self


def _rates_or_range(value: Any) -> Any:
    if isinstance(value, str) and value.count(":") == 1:
        return dict(zip(("low", "high"), value.split(":"), strict=True))
    # 0,0004 would be read as 0 and 4, and 1,5e-4 as 1 and 5e-4.
    items = _listed(value)
    if len(items) > 1 and any(re.fullmatch(r"0*[1-9]\d*", str(item)) for item in items):
        raise ValueError("seems to have a decimal comma. Write 0.001 or 1e-3, and 1.0 for one")
    return value


Sizes = Annotated[Values[T], BeforeValidator(_sizes)]
ValuesOrRange = Annotated[
    Annotated[Values[T], Tag("values")] | Annotated[Range, Tag("range")],
    Discriminator(lambda value: "range" if isinstance(value, dict | Range) else "values"),
    BeforeValidator(_rates_or_range),
]


class SweepConfig(Settings):
    data: Place
    out: Place
    storage: Place | None = None  # of the trials; by default `out`
    protocol: Annotated[str, AfterValidator(lambda name: protocol_named(name).name)] = (
        STANDARD_1.name
    )
    split_seed: Seed = 0
    skip_unreadable: bool = False

    loss: Values[Annotated[str, AfterValidator(loss_name)]] = tuple(LOSSES)
    seeds: Annotated[int, Field(ge=1, le=1000), _NUMBER] = 5
    backbone: Place = Recipe.backbone
    pretrained: bool = Recipe.pretrained
    image_size: Annotated[int, Field(ge=16, le=2048)] = Recipe.image_size
    epochs: Count = Recipe.epochs
    accumulate: Count = Recipe.accumulate
    select_by: Annotated[SelectionScore, _ANY_CASE] = Recipe.select_by
    learning_rate: ValuesOrRange[Rate] = (Recipe.learning_rate,)
    loss_learning_rate: ValuesOrRange[Rate] = (Recipe.loss_learning_rate,)
    weight_decay: ValuesOrRange[Annotated[float, Field(ge=0), _NUMBER]] = (Recipe.weight_decay,)
    batch_size: Sizes[Annotated[int, Field(ge=4, le=16_384, multiple_of=2)]] = (Recipe.batch_size,)
    embedding_size: Sizes[Annotated[int, Field(ge=2, le=8192)]] = (Recipe.embedding_size,)

    search: Annotated[Literal["grid", "random", "optuna"], _ANY_CASE] = "grid"
    search_trials: Count = 10  # candidates a loss, unless the search is a grid
    search_seeds: Annotated[int, Field(ge=1, le=1000), _NUMBER] | None = None
    early_stopping: bool = False

    tree_engine: Annotated[Literal["native", "revbayes", "upgma", "nj"], _ANY_CASE] = "native"
    tree_moves: Annotated[int, Field(ge=1000)] | None = None

    ray_address: str | None = None
    workers: Count = 1
    cpus_per_worker: Count | None = None
    gpus_per_worker: Annotated[float, Field(ge=0, le=1)] | None = None
    concurrent_trials: Count | None = None
    checkpoint_seconds: Annotated[float, Field(ge=0), _NUMBER] = 60
    precision: Annotated[Precision, _ANY_CASE] = Execution.precision
    chunk_size: Count | None = None
    compile: bool = Execution.compile

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for size in self.batch_size:
            if size < self.workers:
                raise ValueError(
                    f"a batch_size of {size} cannot be shared by {self.workers} workers"
                )
            if size % (2 * self.accumulate) or size < 4 * self.accumulate:
                raise ValueError(
                    f"accumulate must cut the batch_size of {size} into even parts of 4 or more"
                )
        if self.workers > 1 and self.gpus_per_worker not in (None, 0, 1):
            raise ValueError(
                "the workers of one trial cannot share a GPU: use 1 worker, or 1 GPU each"
            )
        if self.search == "grid" and any(isinstance(v, Range) for v in self.space.values()):
            raise ValueError("a range needs search set to random or optuna; a grid takes lists")
        if self.search == "grid" and "search_trials" in self.model_fields_set:
            raise ValueError("a grid tries all its values; search_trials is for random or optuna")
        if not self.space and (self.search != "grid" or self.early_stopping or self.search_seeds):
            raise ValueError(
                f"there is nothing to search: give several values for {', '.join(SEARCHABLE)}"
            )
        if self.early_stopping and self.seeds_per_candidate > 1:
            raise ValueError("early_stopping judges single trials, so search_seeds must be 1")
        if self.tree_moves and self.tree_engine in ("upgma", "nj"):
            raise ValueError(f"{self.tree_engine} does not sample; leave out tree_moves")
        paper = protocol_named(self.protocol).best_epoch == "each_split"
        if paper and "select_by" in self.model_fields_set:
            raise ValueError(f"{self.protocol} always chooses by recall_at_1; leave out select_by")
        if self.candidates * self.seeds_per_candidate * len(self.loss) > MOST_TRIALS:
            raise ValueError(f"a search may have {MOST_TRIALS:,} trials at most")
        return self

    @property
    def space(self) -> dict[str, tuple[float, ...] | Range]:
        """The hyperparameters that have more than one value."""
        options = {name: getattr(self, name) for name in SEARCHABLE}
        return {name: o for name, o in options.items() if isinstance(o, Range) or len(o) > 1}

    @property
    def candidates(self) -> int:
        """How many settings of the hyperparameters each loss tries."""
        if not self.space:
            return 0
        if any(isinstance(options, Range) for options in self.space.values()):
            return self.search_trials
        grid = math.prod(len(getattr(self, name)) for name in self.space)
        return grid if self.search == "grid" else min(grid, self.search_trials)

    @property
    def seeds_per_candidate(self) -> int:
        whole_grid = self.search == "grid" and not self.early_stopping
        return self.search_seeds or (self.seeds if whole_grid else 1)

    @property
    def execution(self) -> Execution:
        return Execution(self.precision, self.chunk_size, self.compile)

    def recipe(self, loss: str, chosen: Mapping[str, Any]) -> Recipe:
        """Return the recipe of a loss, with the chosen values of the searched hyperparameters."""
        given = {field.name: getattr(self, field.name) for field in fields(Recipe)}
        fixed = {name: given[name][0] for name in SEARCHABLE if name not in self.space}
        return Recipe(**{**given, **fixed, **chosen, "loss": loss})

    def identity(self) -> dict[str, Any]:
        """Return the settings that may not change while a sweep is under way."""
        return self.model_dump(mode="json", exclude=_MAY_CHANGE)
