"""A fit as a run of epochs."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from rovebench.errors import InputError
from rovebench.methods.interface import Embedder, Fitted


@dataclass(frozen=True)
class Epoch:
    number: int  # 0 is before any training, and is never chosen
    embedder: Embedder
    figures: Mapping[str, float] = field(default_factory=dict)  # for the curves


@dataclass(frozen=True)
class Course:
    epochs: Callable[[int], Iterator[Epoch]]  # from the one of this number on
    # Whatever has a state_dict that lets it go on after a lost worker. With none, it starts over.
    state: tuple[Any, ...] = ()

    def __iter__(self) -> Iterator[Embedder]:
        return (epoch.embedder for epoch in self.epochs(0) if epoch.number)


def course_of(fitted: Fitted) -> Course:
    """Take what `Method.fit` gave, in any of its forms."""
    if isinstance(fitted, Course):
        return fitted

    def epochs(first: int) -> Iterator[Epoch]:
        number, many = 0, isinstance(fitted, Iterable) and not isinstance(fitted, tuple)
        results: Any = fitted if many else [fitted]
        for number, given in enumerate(results, 1):
            embedder, figures = given if isinstance(given, tuple) else (given, {})
            if not isinstance(embedder, Embedder):
                raise InputError(
                    f"fit gave a {type(embedder).__name__}. It must return a rovebench.Embedder, "
                    "or yield one after each epoch."
                )
            logged = {f"train_{name}": _number(value) for name, value in figures.items()}
            if broken := [name for name, value in logged.items() if not math.isfinite(value)]:
                raise InputError(f"{broken[0]} became {logged[broken[0]]} in epoch {number}.")
            yield Epoch(number, embedder, logged)
        if not number:
            raise InputError("fit yielded nothing. It must yield an embedder after each epoch.")

    return Course(epochs)


def _number(value: Any) -> float:
    return float(value.item() if hasattr(value, "item") else value)
