"""Reading a sweep's settings from a YAML file and flags."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from rovebench.data.catalogue import dataset_names
from rovebench.errors import InputError
from rovebench.methods.naming import split_suffix
from rovebench.methods.sources import FILE_CLASS
from rovebench.names import near_matches
from rovebench.workflows.sweep.config import SweepConfig
from rovebench.workflows.sweep.settings import RunSettings, listed, places
from rovebench.yaml_files import read_yaml

Config = TypeVar("Config", bound=RunSettings)

_EXPERIMENTS = Path(__file__).with_name("experiments")
_COMMANDS = {"table2": "classify", "table3": "classify", "table4": "run", "table4-cub": "run"}
_FORMAT_VERSION = "1"
_MOST_BYTES = 100_000
_MOST_DEPTH = 5
_NULLS = ("", "~", "null")


def setting_name(typed: str) -> str:
    return re.sub(r"[\s-]+", "_", typed.strip("- ").lower())


def assignments(given: Any) -> dict[str, Any]:
    """Read `set`: a mapping, or texts of the form NAME=VALUE."""
    if isinstance(given, Mapping):
        return {setting_name(name): value for name, value in given.items()}
    found: dict[str, Any] = {}
    for text in [given] if isinstance(given, str) else given or ():
        name, _, value = str(text).partition("=")
        if not name.strip() or not value.strip():
            raise InputError(f"--set {text} is not NAME=VALUE, such as epochs=10.")
        if found.setdefault(setting_name(name), value.strip()) != value.strip():
            raise InputError(f"--set gives {name} twice. For a search, write {name}=A,B.")
    return found


def _plain(node: yaml.Node, depth: int = 0) -> Any:
    """Return lists, mappings and text. YAML's own typing reads 1e-4 as text and 010 as eight."""
    line = f"line {node.start_mark.line + 1}"
    if isinstance(node, yaml.ScalarNode):
        return None if node.value.lower() in _NULLS else node.value
    if depth >= _MOST_DEPTH:
        raise ValueError(f"{line} nests deeper than any setting does")
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, depth + 1) for item in node.value]
    mapping = {}
    for key, value in node.value:
        name = setting_name(str(_plain(key, _MOST_DEPTH)))
        if name in mapping:
            raise ValueError(f"line {key.start_mark.line + 1} sets {name} a second time")
        mapping[name] = _plain(value, depth + 1)
    return mapping


def _read_file(path: Path) -> dict[str, Any]:
    ready = {file.stem: file for file in _EXPERIMENTS.glob("*.yaml")}
    if not path.is_file():
        path = ready.get(str(path).lower().removesuffix(".yaml"), path)
    if not path.exists():
        raise InputError(f"There is no file {path}. The ready ones are {', '.join(sorted(ready))}.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give a dataset with --data {path}.")
    document = read_yaml(path, most_bytes=_MOST_BYTES)
    try:
        settings = _plain(document) if document else {}
    except ValueError as error:
        raise InputError(f"Cannot read the settings in {path}: {error}") from error
    if not isinstance(settings, dict):
        raise InputError(f"{path} must hold lines of the form 'name: value', such as 'epochs: 15'.")
    if (version := settings.pop("format_version", _FORMAT_VERSION)) != _FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}. Upgrade rovebench to read it.")
    for name in ("out", "storage"):
        if name in settings:
            settings[name] = _place_beside(path, settings[name])
    if data := settings.get("data"):
        found = [_data_beside(path, place) for place in places(data, path.parent)]
        settings["data"] = found[0] if len(found) == 1 else found  # `classify` takes only one
    return _models_beside(path, settings)


def _place_beside(path: Path, place: Any) -> Any:
    is_relative = isinstance(place, str) and not re.match(r"~|\w+://", place)
    return str(path.parent / place) if is_relative else place


def _data_beside(path: Path, place: Any) -> Any:
    by_name = str(place).lower() in dataset_names() and not (path.parent / place).exists()
    return place if by_name else _place_beside(path, place)


def _models_beside(path: Path, settings: dict[str, Any]) -> dict[str, Any]:
    """Find the backbones and code files of the settings, or of one of their entries."""

    def beside(model: Any) -> Any:
        is_folder = isinstance(model, str) and (path.parent / model).is_dir()
        return str((path.parent / model).absolute()) if is_folder else model

    if models := settings.get("backbone"):
        settings["backbone"] = [*map(beside, places(models, path.parent))]

    def code_beside(name: Any) -> Any:
        if not isinstance(name, str):
            return _models_beside(path, name) if isinstance(name, dict) else name
        base, suffix = split_suffix(name)
        is_file = FILE_CLASS.fullmatch(base) and base[0] != "~"
        return (str(path.parent / base) if is_file else beside(base)) + suffix

    if "loss" in settings:
        settings["loss"] = [
            code_beside(loss) if ":" in str(loss) else loss for loss in listed(settings["loss"])
        ]
    if settings.get("method"):
        settings["method"] = [*map(code_beside, listed(settings["method"]))]
    return settings


def _describe(problem: ErrorDetails, kind: type[RunSettings]) -> str:
    name = str(problem["loc"][0]) if problem["loc"] else ""
    if problem["type"] == "extra_forbidden" and len(problem["loc"]) == 1:
        guesses = near_matches(name, kind.model_fields)
        return f"{name}: no such setting." + (f" Did you mean {guesses[0]}?" if guesses else "")
    if problem["type"] == "missing" and len(problem["loc"]) == 1:
        return f"{name}: missing. Give --{name}, or '{name}:' in a YAML file."
    message = problem["msg"].removeprefix("Value error, ")
    if not name:
        return message
    if problem["loc"][-1] not in (name, "range", "values") and isinstance(problem["loc"][-1], str):
        name += f".{problem['loc'][-1]}"
    given = problem["input"]
    shown = f" (got {given!r})" if isinstance(given, str | int | float) else ""
    return f"{name}: {message}{'' if problem['type'] == 'value_error' else shown}"


def _overridden(entry: Mapping[str, Any], flags: Mapping[str, Any]) -> dict[str, Any]:
    """A flag overrides the file's entries too, but for --loss, which adds methods to them."""
    kept = {n: v for n, v in entry.items() if n not in flags or n in ("loss", "set")}
    own, flagged = assignments(kept.pop("set", None)), assignments(flags.get("set"))
    arguments = {name: value for name, value in own.items() if name not in flagged}
    return kept | ({"set": arguments} if arguments else {})


def read_config(path: Path | None, flags: Mapping[str, Any]) -> SweepConfig:
    return read_settings(SweepConfig, path, flags)


def read_settings(kind: type[Config], path: Path | None, flags: Mapping[str, Any]) -> Config:
    """Combine a file, whose paths are relative to itself, and the flags, which override it."""
    settings = _read_file(path) if path else {}
    command = _COMMANDS.get(str(settings.get("published")).lower())
    if command and (command == "run") != (kind is SweepConfig):
        raise InputError(f"{path} is for another command. Use: rovebench {command} {path}")
    given = {name: value for name, value in flags.items() if value is not None}
    if kind is SweepConfig and (methods := (settings | given).get("method")):
        above = {} if "method" in given else dict(given)
        given["method"] = [
            _overridden(each, above) if isinstance(each, Mapping) else each
            for each in listed(methods)
        ]
    if "set" in settings | given:
        given["set"] = assignments(settings.get("set")) | assignments(given.get("set")) or None
    settings |= given
    try:
        return kind(**settings)
    except ValidationError as error:
        problems = "".join(f"\n  {_describe(problem, kind)}" for problem in error.errors())
        raise InputError(
            f"Cannot use the settings{f' of {path}' if path else ''}:{problems}"
        ) from None
