"""Reading the files of a transformers model: its settings, its scaling of pixels, its weights.

Only JSON and safetensors are opened, so a model can bring no code.
"""

import inspect
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
from huggingface_hub.errors import EntryNotFoundError
from PIL import Image
from torch import Tensor
from transformers import AutoImageProcessor, __version__

from rovebench.errors import InputError
from rovebench.methods.networks.foreign_weights import model_file
from rovebench.methods.networks.transformers_network import model_class, plain_settings, quietly

# Where a model of images and text keeps the settings of its image tower, and that tower's weights.
_TOWERS = {"vision_config": "vision_model.", "encoder": "encoder."}


def image_tower(name: str, config: dict[str, Any]) -> tuple[dict[str, Any], str]:
    """Return the settings of the part that sees images, and the prefix of its weights."""
    kind, prefix = config["model_type"], ""
    for key, tower_prefix in _TOWERS.items():
        if isinstance(config.get(key), dict):
            config, prefix = {"model_type": f"{kind}_vision_model"} | config[key], tower_prefix
    found = model_class(config["model_type"])
    if found is None:
        raise InputError(
            f"transformers {__version__} cannot build a {config['model_type']!r} by itself, which "
            f"the backbone {name!r} needs, and rovebench never runs code that comes with a model. "
            "Give another backbone or, if this one is new, upgrade transformers."
        )
    inputs = inspect.signature(found.forward).parameters
    needed = {key for key, each in inputs.items() if each.default is each.empty}
    if (
        found.main_input_name != "pixel_values"
        or needed - {"self", "pixel_values", "kwargs"}
        or "num_frames" in config
    ):
        raise InputError(
            f"The backbone {name!r} is a {kind} model, which does not take plain photos. Give an "
            "image model, such as google/vit-base-patch16-224."
        )
    return plain_settings(config), prefix


def _first_file(name: str, *candidates: str) -> Path | None:
    for candidate in candidates:
        with suppress(EntryNotFoundError):
            if (file := model_file(name, candidate)).is_file():
                return file
    return None


def pixel_scaling(name: str) -> tuple[tuple[float, ...], tuple[float, ...], bool]:
    """Return the mean and spread of red, green and blue, and whether the model wants blue first.

    Processors spell their arithmetic in many ways, so it is read off what they do to plain colours.
    """
    if not (file := _first_file(name, "preprocessor_config.json", "processor_config.json")):
        raise InputError(
            f"Found no preprocessor_config.json for the backbone {name!r}. It says how pixels are "
            "to be scaled: copy it from the model that this one was made from."
        )
    colours = [Image.new("RGB", (64, 64), colour) for colour in ("black", "white", "red")]
    with quietly():
        processor = AutoImageProcessor.from_pretrained(file.parent, trust_remote_code=False)
        pixels = processor(images=colours, return_tensors="pt")["pixel_values"].double().numpy()
    black, white, red = np.median(pixels, axis=(2, 3))
    bgr = bool(red[2] - black[2] > red[0] - black[0])
    mean, std = (np.array([0 - black, np.ones(3)]) / (white - black)).round(6)[
        :, :: -1 if bgr else 1
    ]
    return tuple(mean.tolist()), tuple(std.tolist()), bgr


def published_weights(name: str, prefix: str) -> dict[str, Tensor]:
    if not (found := _first_file(name, "model.safetensors", "model.safetensors.index.json")):
        raise InputError(
            f"Found no model.safetensors for the backbone {name!r}, and other files of weights can "
            "hold code. If you trust them, load them with transformers, and give the folder that "
            "save_pretrained writes."
        )
    files = [found]
    if found.suffix == ".json":
        shards = set(json.loads(found.read_bytes())["weight_map"].values())
        files = [model_file(name, shard) for shard in sorted(shards)]
    return {
        key.removeprefix(prefix): tensor
        for file in files
        for key, tensor in safetensors.torch.load_file(file).items()
        if key.startswith(prefix)
    }
