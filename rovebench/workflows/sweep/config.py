"""The settings of a sweep or study, as its flags and its YAML file give them."""

import math
import os
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    StringConstraints,
    Tag,
    model_validator,
)

from rovebench.errors import InputError
from rovebench.methods.losses import LOSSES, OF_MINER, loss_name, miner_name
from rovebench.methods.naming import NamedMethod, as_named_loss, find_method
from rovebench.methods.settings import Optimiser, RateSchedule, Recipe, SelectionScore
from rovebench.phylo.posterior.settings import EngineName
from rovebench.protocols import DEFAULT_FOLDS, STANDARD_1, STANDARD_2, protocol_named
from rovebench.workflows.sweep.settings import (
    ANY_CASE,
    NUMBER,
    Count,
    ImageSize,
    OneOrMore,
    Places,
    Rate,
    RunSettings,
    Seeds,
    Settings,
    T,
    Values,
    listed,
    places,
)

_OPTIONAL = ("miner", "optimiser", "schedule", "photos_per_species")  # None unless given
SEARCHABLE = (
    *("learning_rate", "loss_learning_rate", "weight_decay", "batch_size", "embedding_size"),
    *_OPTIONAL,
)
MOST_TRIALS = 10_000
# No entry sets these: its rows would not compare with the others, or not run beside them.
_OF_THE_WHOLE = {
    *(*RunSettings.model_fields, "data", "protocol", "folds", "published"),
    *("search", "search_trials", "search_seeds", "early_stopping"),
    *("tree_engine", "tree_moves", "evaluation_url", "phylogeny_url"),
}


def _sizes(value: Any) -> Any:
    items = listed(value)
    if any(str(item).startswith("0") for item in items[1:]):
        raise ValueError("seems to have a thousands separator. Write 2048, not 2,048")
    return value


def _from_environment(variable: str, default: str | None = None) -> Any:
    return Field(default_factory=lambda: os.environ.get(variable) or default, validate_default=True)


def _address(url: str) -> str | None:
    if url and not re.match(r"https?://\S+$", url):
        raise ValueError("must be an address such as http://127.0.0.1:8002")
    return url or None  # an empty flag overrides the environment


Address = Annotated[str, AfterValidator(_address)] | None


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
    items = listed(value)
    if len(items) > 1 and any(re.fullmatch(r"0*[1-9]\d*", str(item)) for item in items):
        raise ValueError("seems to have a decimal comma. Write 0.001 or 1e-3, and 1.0 for one")
    return value


Sizes = Annotated[Values[T], BeforeValidator(_sizes)]
ValuesOrRange = Annotated[
    Annotated[Values[T], Tag("values")] | Annotated[Range, Tag("range")],
    Discriminator(lambda value: "range" if isinstance(value, dict | Range) else "values"),
    BeforeValidator(_rates_or_range),
]

Options = tuple[Any, ...] | Range


def _argument(value: Any) -> Any:
    """Keep the text: only the method's class knows what kind of value it stands for."""
    if isinstance(value, str) and re.fullmatch(r"[-+.\deE ]+:[-+.\deE ]+", value):
        return dict(zip(("low", "high"), value.split(":"), strict=True))
    if isinstance(value, dict | Range):
        return value
    return [str(item) for item in listed(value) if item is not None]


Arguments = Annotated[
    Annotated[Values[str], Tag("values")] | Annotated[Range, Tag("range")],
    Discriminator(lambda value: "range" if isinstance(value, dict | Range) else "values"),
    BeforeValidator(_argument),
]
Stages = Annotated[
    Annotated[int, Field(ge=0), NUMBER] | None,
    BeforeValidator(lambda value: None if str(value).lower() == "all" else value),
]
MethodOrEntry = Annotated[
    Annotated[str, Field(min_length=1), Tag("values")] | Annotated[dict[str, Any], Tag("entry")],
    Discriminator(lambda value: "entry" if isinstance(value, dict) else "values"),
]


class SweepConfig(RunSettings):
    data: Places
    folds: Annotated[int, Field(ge=2, le=100), NUMBER] | None = None
    protocol: Annotated[str, AfterValidator(lambda name: protocol_named(name).name)] = (
        STANDARD_1.name
    )
    loss: Values[Annotated[str, AfterValidator(loss_name)]] = tuple(LOSSES)
    method: Values[MethodOrEntry] | None = None
    set: dict[str, Arguments] | None = None  # arguments of losses, miners and users' methods
    seeds: Seeds = 5
    # Each value of these three is a row of the table, and is not searched.
    backbone: Places = (Recipe.backbone,)
    trained_stages: OneOrMore[Stages] = (Recipe.trained_stages,)
    image_size: OneOrMore[ImageSize] = (Recipe.image_size,)
    pretrained: bool = Recipe.pretrained
    epochs: Count = Recipe.epochs
    accumulate: Count = Recipe.accumulate
    select_by: Annotated[SelectionScore, ANY_CASE] = Recipe.select_by
    learning_rate: ValuesOrRange[Rate] = (Recipe.learning_rate,)
    loss_learning_rate: ValuesOrRange[Rate] = (Recipe.loss_learning_rate,)
    weight_decay: ValuesOrRange[Annotated[float, Field(ge=0), NUMBER]] = (Recipe.weight_decay,)
    batch_size: Sizes[Annotated[int, Field(ge=4, le=16_384, multiple_of=2)]] = (Recipe.batch_size,)
    embedding_size: Sizes[Annotated[int, Field(ge=2, le=8192)]] = (Recipe.embedding_size,)
    augment: bool | None = None
    miner: Values[Annotated[str, AfterValidator(miner_name)]] | None = None
    optimiser: Values[Annotated[Optimiser, ANY_CASE]] | None = None
    schedule: Values[Annotated[RateSchedule, ANY_CASE]] | None = None
    photos_per_species: Values[Count] | None = None

    published: Annotated[Literal["table4", "table4-cub"], ANY_CASE] | None = None

    search: Annotated[Literal["grid", "random", "optuna"], ANY_CASE] = "grid"
    search_trials: Count = 10  # candidates a method, unless the search is a grid
    search_seeds: Seeds | None = None
    early_stopping: bool = False

    tree_engine: Annotated[EngineName, ANY_CASE] = _from_environment(
        "ROVEBENCH_TREE_ENGINE", "native"
    )
    tree_moves: Annotated[int, Field(ge=1000)] | None = None

    evaluation_url: Address = _from_environment("ROVEBENCH_EVALUATION_URL")
    phylogeny_url: Address = _from_environment("ROVEBENCH_PHYLOGENY_URL")

    @model_validator(mode="before")
    @classmethod
    def _with_protocol(cls, given: dict[str, Any]) -> dict[str, Any]:
        """What release 1 could run keeps its defaults."""
        if given.get("folds") or len(places(given.get("data"))) > 1:
            given = {"protocol": STANDARD_2.name} | given
        if str(given.get("protocol")).strip().lower() == STANDARD_2.name:
            given = {"tree_engine": STANDARD_2.engines[0]} | given  # whatever the environment says
        return given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.folds and not protocol_named(self.protocol).has_folds:
            raise ValueError(f"{self.protocol} has no folds: use protocol {STANDARD_2.name}")
        for size in self.batch_size:
            if size < self.workers:
                raise ValueError(
                    f"a batch_size of {size} cannot be shared by {self.workers} workers"
                )
            if size % (2 * self.accumulate) or size < 4 * self.accumulate:
                raise ValueError(
                    f"accumulate must cut the batch_size of {size} into even parts of 4 or more"
                )
            for each in self.photos_per_species or ():
                if (part := size // self.accumulate) % each or part < 2 * each:
                    raise ValueError(
                        f"a batch of {part} does not hold two or more species of {each} photos "
                        "each, with none left over: change batch_size or photos_per_species"
                    )
        if self.workers > 1 and self.gpus_per_worker not in (None, 0, 1):
            raise ValueError(
                "the workers of one trial cannot share a GPU: use 1 worker, or 1 GPU each"
            )
        if self.search == "grid" and any(isinstance(v, Range) for v in self.space.values()):
            raise ValueError("a range needs search set to random or optuna; a grid takes lists")
        if self.search == "grid" and "search_trials" in self.model_fields_set:
            raise ValueError("a grid tries all its values; search_trials is for random or optuna")
        searches = self.searches or isinstance(self, Entry)  # another entry may
        if not searches and (self.search != "grid" or self.early_stopping or self.search_seeds):
            raise ValueError(
                f"there is nothing to search: give several values for {', '.join(SEARCHABLE)}"
            )
        if self.early_stopping and self.seeds_per_candidate > 1:
            raise ValueError("early_stopping judges single trials, so search_seeds must be 1")
        if self.tree_moves and self.tree_engine in ("upgma", "nj"):
            raise ValueError(f"{self.tree_engine} does not sample; leave out tree_moves")
        paper = protocol_named(self.protocol).best_epoch == "each_split"
        if self.published and not paper:
            raise ValueError("the published figures compare only under protocol paper-2022")
        if self.published and len(self.data) > 1:
            raise ValueError("the published figures are of one dataset")
        if paper and "select_by" in self.model_fields_set:
            raise ValueError(f"{self.protocol} always chooses by recall_at_1; leave out select_by")
        if self.candidates(self.space) * self.seeds_per_candidate * len(self.named) > MOST_TRIALS:
            raise ValueError(f"a search may have {MOST_TRIALS:,} trials at most")
        return self

    @property
    def scoring(self) -> dict[str, Any]:
        """The settings that, once changed, have every trial scored again."""
        return {"tree_engine": self.tree_engine, "tree_moves": self.tree_moves}

    @property
    def losses(self) -> tuple[str, ...]:
        """The paper's seven are the default only where no method is given either."""
        return () if self.method and "loss" not in self.model_fields_set else self.loss

    @property
    def named(self) -> tuple[str, ...]:
        return (*self.losses, *self._plain_methods)

    @property
    def _plain_methods(self) -> list[str]:
        return [each for each in self.method or () if isinstance(each, str)]

    @cached_property
    def entries(self) -> tuple["Entry", ...]:
        """The mappings under `method`, each with the settings that it takes over from these."""
        shared = {name: getattr(self, name) for name in self.model_fields_set - {"loss", "method"}}
        found = []
        for given in (each for each in self.method or () if isinstance(each, dict)):
            if whole := sorted(given.keys() & _OF_THE_WHOLE):
                raise ValueError(
                    f"{whole[0]} is the same for all methods: move it out of its entry"
                )
            if not (given.get("loss") or given.get("method")):
                raise ValueError(
                    "an entry needs a method or a loss, as in {loss: margin, epochs: 9}"
                )
            if "given" in given:
                raise ValueError("given: no such setting")
            arguments = {"set": (self.set or {}) | (given.get("set") or {}) or None}
            found.append(Entry.model_validate(shared | given | arguments | {"given": given}))
        return tuple(found)

    @cached_property
    def methods(self) -> dict[str, NamedMethod]:
        """By name. Their files are read once, and then travel with these settings."""
        methods: dict[str, NamedMethod] = {}
        for method in (*map(as_named_loss, self.losses), *map(find_method, self._plain_methods)):
            # Trials' folders are named after the method, and some disks ignore letter case.
            if method.name.lower() in map(str.lower, methods):
                raise InputError(
                    f"Two methods are named {method.name}. Leave one out, or rename its class."
                )
            methods[method.name] = method
        return methods

    @property
    def options(self) -> dict[str, Options]:
        given = {name: options for name in SEARCHABLE if (options := getattr(self, name))}
        return given | (self.set or {})

    @property
    def space(self) -> dict[str, Options]:
        """The hyperparameters that have more than one value."""
        return {name: o for name, o in self.options.items() if isinstance(o, Range) or len(o) > 1}

    @property
    def searches(self) -> bool:
        return any(entry.space for entry in self.entries) or bool(self.space)

    def candidates(self, space: Mapping[str, Options]) -> int:
        """How many settings of these hyperparameters a method tries."""
        lists = [options for options in space.values() if not isinstance(options, Range)]
        if len(lists) < len(space):
            return self.search_trials
        grid = math.prod(map(len, lists)) if space else 0
        return grid if self.search == "grid" else min(grid, self.search_trials)

    @property
    def seeds_per_candidate(self) -> int:
        whole_grid = self.search == "grid" and not self.early_stopping
        return self.search_seeds or (self.seeds if whole_grid else 1)

    def identity(self) -> dict[str, Any]:
        """Leave out the later settings where unused: a job's name is a hash of this."""
        labels = [method.label for method in self.methods.values()]
        losses, methods = labels[: len(self.losses)], labels[len(self.losses) :]
        identity = super().identity() | {"loss": losses, "method": methods}
        del identity["folds"]
        if protocol_named(self.protocol).has_folds:
            identity["folds"] = self.folds or DEFAULT_FOLDS
        for number, entry in enumerate(self.entries, 1):
            own = entry.identity().items()
            identity[f"entry {number}"] = {n: value for n, value in own if n in entry.given}
        later = ("method", "set", "augment", *_OPTIONAL)
        return {n: v for n, v in identity.items() if n not in later or v or v is False}


Word = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=80)]


class Entry(SweepConfig):
    """Methods with settings of their own."""

    name: Word | None = None  # of its one method
    suffix: Word | None = None  # of the names of all its methods
    given: dict[str, Any] = Field(exclude=True)  # as it was written

    @model_validator(mode="after")
    def _one_level(self) -> Self:
        if self.entries:
            raise ValueError("an entry cannot hold other entries")
        if self.name and (self.suffix or len(self.named) > 1):
            raise ValueError(
                f"the name {self.name} is for one method; give several a suffix instead"
            )
        return self

    def without_inherited(self) -> SweepConfig:
        """What an entry takes over may be meant for other methods."""
        arguments = {name: (self.set or {})[name] for name in self.given.get("set") or ()}
        own: dict[str, Any] = {name: getattr(self, name) for name in self.given}
        own["set"] = arguments or None
        if any(OF_MINER in name for name in arguments):
            own["miner"] = self.miner
        return SweepConfig.model_construct(**own)
