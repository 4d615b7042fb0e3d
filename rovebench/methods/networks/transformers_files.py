"""Reading the files of a transformers model: its settings, its scaling of pixels, its weights.

Only JSON and safetensors are opened, so a model can bring no code.
"""

import inspect
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
from huggingface_hub import snapshot_download
from PIL import Image
from torch import Tensor
from transformers import AutoImageProcessor, __version__

from rovebench.errors import InputError
from rovebench.methods.networks.transformers_network import model_class, plain_settings, quietly

_PROCESSOR_FILES = ["preprocessor_config.json", "processor_config.json"]
_WEIGHT_FILES = ["model.safetensors", "model-*-of-*.safetensors"]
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


def _files(name: str, patterns: list[str]) -> list[Path]:
    """Return the files of the first pattern that the folder or the hub's model has any of."""
    repository, _, revision = name.partition("@")
    folder = Path(name)
    if not folder.is_dir():
        folder = Path(
            snapshot_download(repository, revision=revision or None, allow_patterns=patterns)
        )
    return next(filter(None, (sorted(folder.glob(pattern)) for pattern in patterns)), [])


def pixel_scaling(name: str) -> tuple[tuple[float, ...], tuple[float, ...], bool]:
    """Return the mean and spread of red, green and blue, and whether the model wants blue first.

    Processors spell their arithmetic in many ways, so it is read off what they do to plain colours.
    """
    if not (files := _files(name, _PROCESSOR_FILES)):
        raise InputError(
            f"The backbone {name!r} has no preprocessor_config.json, which says how it wants its "
            "pixels scaled. Copy that file from the model that it was made from."
        )
    colours = [Image.new("RGB", (64, 64), colour) for colour in ("black", "white", "red")]
    with quietly():
        processor = AutoImageProcessor.from_pretrained(files[0].parent, trust_remote_code=False)
        pixels = processor(images=colours, return_tensors="pt")["pixel_values"].double().numpy()
    black, white, red = np.median(pixels, axis=(2, 3))
    bgr = bool(red[2] - black[2] > red[0] - black[0])
    mean, std = (np.array([0 - black, np.ones(3)]) / (white - black)).round(6)[
        :, :: -1 if bgr else 1
    ]
    return tuple(mean.tolist()), tuple(std.tolist()), bgr


def published_weights(name: str, prefix: str) -> dict[str, Tensor]:
    if not (files := _files(name, _WEIGHT_FILES)):
        raise InputError(
            f"The backbone {name!r} has no model.safetensors, and other files of weights can hold "
            "code. If you trust it, load it with transformers, and give the folder that "
            "save_pretrained writes."
        )
    return {
        key.removeprefix(prefix): tensor
        for file in files
        for key, tensor in safetensors.torch.load_file(file).items()
        if key.startswith(prefix)
    }
