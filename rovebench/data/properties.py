"""`dataset.yaml`: what a dataset says about itself."""

from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import yaml

from rovebench.data.dataset import Flip
from rovebench.errors import InputError, listing

FORMAT_VERSION = 1
_MAX_BYTES = 10_000
_CHOICES: dict[str, tuple[str, ...]] = {
    "format_version": (str(FORMAT_VERSION),),
    "flip": get_args(Flip),
    "simulated": ("true", "false", "yes", "no"),
}


@dataclass(frozen=True)
class Properties:
    flip: Flip | None = None
    simulated: bool = False


def read_properties(path: Path) -> Properties:
    example = "Write one setting a line, such as `flip: vertical`."
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is longer than {_MAX_BYTES} bytes. {example}")
    try:
        # Composing builds no objects, and keeps a repeated key where loading would drop it.
        document = yaml.compose(path.read_text(encoding="utf-8-sig"), yaml.SafeLoader)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {error}. {example}") from None
    if document is None:
        return Properties()
    if not isinstance(document, yaml.MappingNode) or not all(
        isinstance(node, yaml.ScalarNode) for pair in document.value for node in pair
    ):
        raise InputError(f"{path} does not hold plain settings. {example}")

    settings: dict[str, str] = {}
    faults = []
    for key, value in ([node.value.strip().lower() for node in pair] for pair in document.value):
        if key not in _CHOICES:
            faults.append(f"{key!r} is no setting; use {listing(_CHOICES)}.")
        elif key == "format_version" and value not in _CHOICES[key]:
            faults.append(f"its format_version is {value!r}, not 1; upgrade rovebench.")
        elif value not in _CHOICES[key]:
            faults.append(f"{key} is {value!r}; use one of {listing(_CHOICES[key])}.")
        elif settings.setdefault(key, value) != value:
            faults.append(f"{key} is set twice; keep one.")
    if faults:
        raise InputError("\n".join(f"{path}: {fault}" for fault in faults))
    flip = next((flip for flip in get_args(Flip) if flip == settings.get("flip")), None)
    return Properties(flip, settings.get("simulated") in ("true", "yes"))
