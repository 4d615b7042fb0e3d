"""The kinds of value that settings have, and the settings that every sweep has."""

import os
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, WrapSerializer

from rovebench.methods.settings import Execution, Precision
from rovebench.storage import Storage, is_remote

T = TypeVar("T")

# The data and the backbone are told apart by their hashes, wherever they lie. With other
# settings for trees, every trial is scored again.
_MAY_CHANGE = {
    *("data", "backbone", "out", "storage", "skip_unreadable", "ray_address", "workers"),
    *("cpus_per_worker", "gpus_per_worker", "concurrent_trials", "checkpoint_seconds"),
    *("chunk_size", "compile", "evaluation_url", "phylogeny_url"),
    *("tree_engine", "tree_moves", "published"),
}


def _no_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


def listed(value: Any) -> Any:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return value if isinstance(value, list | tuple) else [value]


def places(value: Any, beside: Path = Path()) -> Any:
    """Split a text at its commas, but not at those in the name of something that exists."""
    if not isinstance(value, str) or "," not in value:
        return [value] if isinstance(value, str) else listed(value)

    def exists(place: str) -> bool:
        if is_remote(place):
            return "," not in place.split("/")[2] and Storage(place).exists()
        return os.path.lexists(beside / os.path.expanduser(place))  # noqa: PTH111 never raises

    pieces, found = value.split(","), []
    while pieces:
        joined = (",".join(pieces[:count]).lstrip() for count in range(len(pieces), 1, -1))
        found.append(next(filter(exists, joined), pieces[0].strip()))
        del pieces[: found[-1].count(",") + 1]
    return [place for place in found if place]


def _distinct(values: tuple[T, ...]) -> tuple[T, ...]:
    if not values:
        raise ValueError("needs at least one value")
    if len(set(map(repr, values))) < len(values):
        raise ValueError("has a value twice")
    return values


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


NUMBER = BeforeValidator(_no_flag)
ANY_CASE = BeforeValidator(_lower)
Count = Annotated[int, Field(ge=1, le=1_000_000), NUMBER]
Seed = Annotated[int, Field(ge=0, lt=2**31), NUMBER]
Rate = Annotated[float, Field(gt=0), NUMBER]
Place = Annotated[str, Field(min_length=1), AfterValidator(os.path.expanduser)]
Seeds = Annotated[int, Field(ge=1, le=1000), NUMBER]
Values = Annotated[tuple[T, ...], BeforeValidator(listed), AfterValidator(_distinct)]
# Release 1 took one value of these settings, and so one is still stored on its own.
OneOrMore = Annotated[
    Values[T], WrapSerializer(lambda values, dump: dump(values)[slice(None) if values[1:] else 0])
]
Places = Annotated[OneOrMore[Place], BeforeValidator(places)]
ImageSize = Annotated[int, Field(ge=16, le=2048)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class RunSettings(Settings):
    out: Place
    storage: Place | None = None  # of the trials; by default `out`
    split_seed: Seed = 0
    skip_unreadable: bool = False

    ray_address: str | None = None
    workers: Count = 1
    cpus_per_worker: Count | None = None
    gpus_per_worker: Annotated[float, Field(ge=0, le=1)] | None = None
    concurrent_trials: Count | None = None
    checkpoint_seconds: Annotated[float, Field(ge=0), NUMBER] = 60
    precision: Annotated[Precision, ANY_CASE] = Execution.precision
    chunk_size: Count | None = None
    compile: bool = Execution.compile

    @property
    def execution(self) -> Execution:
        return Execution(self.precision, self.chunk_size, self.compile)

    @property
    def cluster_address(self) -> str | None:
        address = self.ray_address or os.environ.get("RAY_ADDRESS")
        return None if address == "local" else address or None

    def identity(self) -> dict[str, Any]:
        """Return the settings that may not change while a sweep is under way."""
        return self.model_dump(mode="json", exclude=_MAY_CHANGE)
