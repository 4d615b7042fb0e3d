"""What the constructor of a loss or a miner takes."""

import inspect
from collections.abc import Mapping
from typing import Any

from torch import nn

from rovebench.errors import InputError
from rovebench.names import near_matches

REQUIRED = inspect.Parameter.empty
# pytorch-metric-learning takes objects for these. They are given by the name of their class.
_PARTS = {
    "distance": "distances",
    "reducer": "reducers",
    "embedding_regularizer": "regularizers",
    "weight_regularizer": "regularizers",
}
_NO_SETTINGS = ("collect_stats", "weight_init_func", "mat_based_loss")


def constructor_defaults(kind: type) -> dict[str, Any]:
    """Return the constructor's arguments, with those that it passes on to its parents."""
    found: dict[str, Any] = {}
    positional = True
    for owner in kind.__mro__[: kind.__mro__.index(nn.Module)]:
        if "__init__" not in vars(owner):
            continue
        _, *parameters = inspect.signature(vars(owner)["__init__"]).parameters.values()
        for each in parameters:
            # Without *args, a class gives its parent what that requires.
            passed_on = positional or each.default is not REQUIRED
            if passed_on and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                found.setdefault(each.name, each.default)
        kinds = {each.kind for each in parameters}
        positional = positional and inspect.Parameter.VAR_POSITIONAL in kinds
        if not positional and inspect.Parameter.VAR_KEYWORD not in kinds:
            break
    return found


def settable(defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Keep the arguments that can be typed."""
    plain = bool | int | float | str | None
    found = {n: v for n, v in defaults.items() if isinstance(v, plain) and n not in _NO_SETTINGS}
    return found | {n: None for n in found if n == "triplets_per_anchor"}  # "all", or a number


def with_parts(kind: type, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Build the distances, reducers and regularisers that the arguments name."""
    if not any(owner.__module__.startswith("pytorch_metric_learning.") for owner in kind.__mro__):
        return dict(arguments)
    return {n: _part(n, str(value)) if n in _PARTS else value for n, value in arguments.items()}


def _part(argument: str, typed: str) -> object:
    from pytorch_metric_learning import distances, reducers, regularizers

    modules = {"distances": distances, "reducers": reducers, "regularizers": regularizers}
    offered = {n: v for n, v in vars(modules[_PARTS[argument]]).items() if isinstance(v, type)}
    if typed not in offered:
        guesses = near_matches(typed, offered) or offered
        raise InputError(f"There is no {argument} {typed!r}. Give {' or '.join(guesses)}.")
    return offered[typed]()
