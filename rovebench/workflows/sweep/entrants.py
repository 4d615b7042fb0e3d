"""The methods of a sweep, each with its backbone, its fixed settings and those that it searches."""

import logging
import sys
from collections.abc import Iterable, Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from pydantic import FiniteFloat, TypeAdapter, ValidationError

from rovebench.errors import InputError, listing
from rovebench.methods.naming import NamedMethod, frozen
from rovebench.methods.networks.backbones import Backbone, fetch_backbone
from rovebench.methods.settings import Argument, Recipe
from rovebench.storage import is_remote, local_copy
from rovebench.tracking.records import Stage, Trial
from rovebench.workflows.sweep.config import SEARCHABLE, Options, Range, SweepConfig

logger = logging.getLogger(__name__)

_OF_LOSSES = (*SEARCHABLE, "epochs", "trained_stages", "accumulate")
SETTABLE = (
    *(*_OF_LOSSES, "pretrained", "image_size", "select_by"),
    *("precision", "chunk_size", "compile"),
)
_KINDS: dict[type, Any] = {bool: bool, int: int | FiniteFloat, float: FiniteFloat, str: str}


@dataclass(frozen=True)
class Entrant:
    method: NamedMethod
    backbone: Backbone | None
    recipe: Recipe  # with a stand-in for whatever is in `space`
    space: dict[str, Options]

    @property
    def weights(self) -> str:
        return self.backbone.origin if self.backbone else ""

    def trial(self, chosen: Mapping[str, Any], seed: int, stage: Stage) -> Trial:
        if self.method.kind == "own":
            arguments = {**(self.recipe.arguments or {}), **chosen}
            epochs = arguments.get("epochs")  # for progress bars, and early stopping
            length = epochs if isinstance(epochs, int) and epochs > 0 else 1
            recipe = replace(self.recipe, arguments=arguments, epochs=length)
        else:
            recipe = replace(self.recipe, **chosen)
        return Trial(
            recipe=recipe,
            weights=self.weights,
            seed=seed,
            stage=stage,
            deterministic=self.method.deterministic and stage != "control",
        )


class Entrants:
    """Make every check of the methods and their settings, the quick ones first."""

    def __init__(self, config: SweepConfig, methods: Iterable[NamedMethod] | None = None) -> None:
        self._config, self._fetch = config, cache(self._fetched)
        with redirect_stdout(sys.stderr):  # what a user's code prints is no part of the results
            methods = [method.examined() for method in methods or config.methods.values()]
        self._check_use(methods)
        self.by_name = {method.name: self._entrant(method) for method in methods}

    def control(self) -> Entrant:
        entrant = self._entrant(frozen(self._config.backbone))
        return replace(entrant, recipe=replace(entrant.recipe, method=None))

    def _fetched(self, name: str) -> Backbone:
        config, place = self._config, str(local_copy(name)) if is_remote(name) else name
        return fetch_backbone(place, image_size=config.image_size, pretrained=config.pretrained)

    def _entrant(self, method: NamedMethod) -> Entrant:
        config, version = self._config, method.source.version if method.source else None
        name = method.backbone
        if method.kind == "parts":
            from rovebench.methods.frozen.partwise import check_image_size

            check_image_size(method.name, config.image_size)
        given = self._given(method) if method.is_trained else {}
        if method.kind == "loss" or (method.is_trained and name and self._is_set("backbone")):
            name = config.backbone
        backbone = self._fetch(name) if name else None
        if backbone and not config.pretrained:  # the seed draws the weights
            method = replace(method, deterministic=False)
        # A folder's path says nothing about a method; its architecture and its hash do.
        common: dict[str, Any] = {
            "backbone": backbone.architecture.name if backbone else "",
            "pretrained": config.pretrained,
            "image_size": config.image_size,
        }
        fixed = {n: o[0] for n, o in given.items() if not isinstance(o, Range) and len(o) == 1}
        space = {name: options for name, options in given.items() if name not in fixed}
        if method.kind == "loss" and method.source:
            shared = ("trained_stages", "accumulate", "select_by")
            common |= {name: getattr(config, name) for name in shared} | fixed
            named = method.name if method.whitened else None
            recipe = Recipe(loss=method.source.name, loss_source=version, method=named, **common)
        elif method.kind == "own":
            defaults = {n: value for n, value in method.defaults.items() if value is not None}
            common |= {"arguments": defaults | fixed, "select_by": config.select_by}
            recipe = Recipe(loss=None, method=method.name, method_source=version, **common)
        else:
            recipe = Recipe(loss=None, method=method.name, **common)
        return Entrant(method, backbone, recipe, space)

    def _is_set(self, name: str) -> bool:
        return name in self._config.model_fields_set

    def _given(self, method: NamedMethod) -> dict[str, Options]:
        """Return the values of the settings that the method takes, by its own names for them."""
        config = self._config
        flags = {name: getattr(config, name) for name in SEARCHABLE} | {"epochs": (config.epochs,)}
        if method.kind == "loss":
            return flags
        given = {name: options for name, options in flags.items() if self._is_set(name)}
        single = [name for name in (*SETTABLE, "backbone") if name not in flags]
        given |= {name: (getattr(config, name),) for name in single if self._is_set(name)}
        given |= {"image_size": (config.image_size,)}
        typed = {name: given[name.lower()] for name in method.defaults if name.lower() in given}
        for name, default in method.defaults.items():
            if options := (config.set or {}).get(name.lower()):
                typed[name] = _as_arguments(options, name, default)
        return typed

    def _check_use(self, methods: list[NamedMethod]) -> None:
        taken = {name.lower() for method in methods for name in method.defaults}
        if unknown := [name for name in self._config.set or {} if name not in taken]:
            raise InputError(
                f"No method takes the setting {listing(unknown)}. "
                + (f"They take {listing(sorted(taken))}." if taken else "Leave it out.")
            )
        if any(method.kind == "loss" for method in methods):
            return
        if unused := [name for name in _OF_LOSSES if self._is_set(name) and name not in taken]:
            message = f"None of the methods has a use for {listing(unused)}."
            if any(name in self._config.space for name in unused):
                raise InputError(f"{message} Leave that out, or add a --loss.")
            logger.warning("%s", message)


def _as_arguments(options: Options, name: str, default: object) -> Options:
    """Read texts as the kind of value that the default is."""
    if isinstance(options, Range):
        if not isinstance(default, float | None):
            raise InputError(f"A range gives fractions, but {name} is {default!r}. Give a list.")
        return options
    kinds = [kind for kind in _KINDS if isinstance(default, kind)][:1] or [int, bool, str]

    def read(text: str) -> Argument:
        for kind in kinds:
            try:
                return TypeAdapter(_KINDS[kind]).validate_python(text)
            except ValidationError:
                continue
        raise InputError(f"Cannot set {name} to {text!r}. Give a value like {default}.")

    values = tuple(dict.fromkeys(map(read, options)))
    if isinstance(default, float) and len(values) > 1 and all(map(str.isdigit, options)):
        raise InputError(f"{name} seems to have a decimal comma. Write 0.5, and 1.0 for one.")
    return values
