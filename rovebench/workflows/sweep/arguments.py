"""What `set` means to each method: the arguments of its class, and those of its miner."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic import FiniteFloat, TypeAdapter, ValidationError

from rovebench.errors import InputError, listing
from rovebench.methods.losses import OF_MINER, letters_of
from rovebench.methods.naming import NamedMethod
from rovebench.methods.settings import Argument, Recipe
from rovebench.names import near_matches
from rovebench.protocols import PAPER_2022, STANDARD_1
from rovebench.workflows.sweep.config import Options, Range, SweepConfig

logger = logging.getLogger(__name__)

_KINDS: dict[type, Any] = {bool: bool, int: int | FiniteFloat, float: FiniteFloat, str: str}


def augments(config: SweepConfig, recipe: Recipe) -> bool | None:
    """A frozen backbone's features are cached, except where a released protocol says otherwise."""
    is_released = config.protocol in (STANDARD_1.name, PAPER_2022.name)
    if config.augment is None and recipe.trained_stages == 0 and not is_released:
        return False
    return config.augment


def with_values(recipe: Recipe, values: Mapping[str, Any]) -> Recipe:
    """Put each value of a loss in its place: a setting of the training, or else an argument."""
    settings = {name: value for name, value in values.items() if hasattr(Recipe, name)}
    arguments = (recipe.arguments or {}) | {n: v for n, v in values.items() if n not in settings}
    return replace(recipe, **settings, arguments=arguments or None)


def loss_options(
    config: SweepConfig, loss: NamedMethod, flags: Mapping[str, Options]
) -> dict[str, Options]:
    taken = {name: each for name, each in flags.items() if name != "miner" or loss.takes_miner}
    return taken | arguments_of(config, loss)


def arguments_of(config: SweepConfig, method: NamedMethod) -> dict[str, Options]:
    """Return what is set for a method, by its own names. METHOD.NAME goes before NAME."""
    found = {}
    for name, default in _defaults(config, method).items():
        if keys := _keys(config, method, name):
            options = (config.set or {})[max(keys, key=len)]
            # Many a loss writes a margin of 0 or 1, or a scale, as a whole number.
            is_whole = method.kind == "loss" and type(default) is int
            is_fraction = is_whole and (default <= 1 or isinstance(options, Range))
            found[name] = _as_arguments(options, name, float(default) if is_fraction else default)
    return found


def check_arguments(config: SweepConfig, methods: Sequence[NamedMethod]) -> None:
    """Refuse what is set for nobody."""
    if config.miner and (without := [m.name for m in methods if m.takes_miner is False]):
        if not any(method.takes_miner for method in methods):
            raise InputError(f"A miner is of no use to {listing(without)}. Leave it out.")
        logger.warning("A miner is of no use to %s, so none is used there.", listing(without))
    taken = [(method, name) for method in methods for name in _defaults(config, method)]
    used = {key for method, name in taken for key in _keys(config, method, name)}
    if not (unknown := [key for key in config.set or {} if key not in used]):
        return
    names = list(dict.fromkeys(name.lower() for _, name in taken))
    scoped = [f"{method.name}.{name}".lower() for method, name in taken]
    if unknown[0] in SweepConfig.model_fields:
        advice = f"Give it by its own flag, --{unknown[0].replace('_', '-')}."
    elif OF_MINER in unknown[0] and len(config.miner or ()) != 1:
        advice = "Give a --miner. If there are several, each must have that argument."
    else:
        guess = "".join(f" Did you mean {n}?" for n in near_matches(unknown[0], names + scoped)[:1])
        advice = f"They take {', '.join(sorted(names))}.{guess}" if names else "Leave it out."
    raise InputError(f"No method takes the setting {listing(unknown)}. {advice}")


def _keys(config: SweepConfig, method: NamedMethod, name: str) -> list[str]:
    def is_for(key: str) -> bool:
        scope = letters_of(key.removesuffix(f".{name.lower()}"))
        whole = letters_of(method.name)
        return key.endswith(f".{name.lower()}") and whole in (scope, f"{scope}loss")

    return [key for key in config.set or {} if key == name.lower() or is_for(key)]


def _defaults(config: SweepConfig, method: NamedMethod) -> dict[str, Any]:
    if not (method.takes_miner and config.miner):
        return method.defaults
    from rovebench.methods.losses.building import miner_defaults

    first, *others = map(miner_defaults, config.miner)
    shared = {OF_MINER + n: v for n, v in first.items() if all(n in each for each in others)}
    return method.defaults | shared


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
