"""Finding a backbone by name, on the model hub or in a local folder.

timm takes seconds to import, so the processes that only pass a backbone on do not import it.
"""

import hashlib
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rovebench.errors import InputError
from rovebench.methods.networks.foreign_weights import NAMES, foreign_source
from rovebench.methods.settings import PARTWISE
from rovebench.names import near_matches

if TYPE_CHECKING:
    from torch import nn


@dataclass(frozen=True)
class Architecture:
    """What it takes to rebuild a backbone, and to scale its input, with no download."""

    name: str
    arguments: dict[str, Any]
    mean: tuple[float, ...]
    std: tuple[float, ...]

    def build(self) -> "nn.Module":
        import timm

        if not timm.is_model(self.name):
            raise InputError(f"timm {timm.__version__} has no architecture named {self.name!r}.")
        return timm.models.model_entrypoint(self.name)(**self.arguments, pretrained=False)


@dataclass(frozen=True)
class Backbone:
    """A backbone as plain values, so that it is fetched once and then travels to the workers."""

    architecture: Architecture
    weights: bytes | None = field(repr=False)  # safetensors; None for random weights
    origin: str  # where the weights come from, and their hash

    def build(self) -> "nn.Module":
        import safetensors.torch

        network = self.architecture.build()
        if self.weights is not None:
            network.load_state_dict(safetensors.torch.load(self.weights))
        return network


def _timm_name(name: str) -> str:
    import timm

    if (Path(name) / "config.json").is_file():
        return f"local-dir:{name}"
    if name.startswith(("/", ".")) or (Path(name).is_dir() and not timm.is_model(name)):
        raise InputError(
            f"The backbone folder {name} has no config.json. It should hold a timm model as the "
            "hub stores it: config.json and model.safetensors."
        )
    if "/" in name:
        return name if name.startswith("hf-hub:") else f"hf-hub:{name}"
    if not timm.is_model(name.lower()):
        guesses = near_matches(name, [*NAMES, *timm.list_models()])
        raise InputError(
            f"Unknown backbone {name!r}. Give a name, such as "
            f"{' or '.join(guesses or ['resnet50'])}, a hub id or a folder."
        )
    return name.lower()


def fetch_backbone(name: str, *, image_size: int, pretrained: bool = True) -> Backbone:
    import safetensors.torch
    import timm
    import torch

    if name.lower() == PARTWISE:
        raise InputError(f"{PARTWISE} serves only `embed` and `tree`. Give --backbone dinov2.")
    try:
        timm_name, source = foreign_source(name, pretrained=pretrained) or (_timm_name(name), None)
        create: Any = partial(timm.create_model, timm_name, pretrained=pretrained, num_classes=0)
        if source:  # all of these have a fixed input size
            network = create(img_size=image_size, pretrained_cfg_overlay=source)
        elif (network := create()).pretrained_cfg.get("fixed_input_size"):
            network = create(img_size=image_size)
    except InputError:
        raise
    except Exception as error:  # timm passes on what the hub client or a weight reader raises
        raise InputError(
            f"Cannot load the backbone {name!r}: {type(error).__name__}: {error}\n"
            "Check the name and the connection to the model hub, or give a folder that holds a "
            "timm model's config.json and model.safetensors."
        ) from error
    try:
        with torch.no_grad():
            network.eval()(torch.zeros(1, 3, image_size, image_size))
    except (RuntimeError, AssertionError) as error:
        raise InputError(
            f"The backbone {name!r} cannot take photos of {image_size} px ({error}). "
            "Give another --image-size, such as 224."
        ) from error
    config = network.pretrained_cfg
    arguments = timm.models.get_model_args(network)
    architecture = Architecture(
        config["architecture"], arguments, tuple(config["mean"]), tuple(config["std"])
    )
    if not pretrained:
        return Backbone(architecture, None, "random")
    tensors = {key: value.contiguous() for key, value in network.state_dict().items()}
    weights = safetensors.torch.save(tensors)
    origin = "folder" if Path(name, "config.json").is_file() else config.get("hf_hub_id") or name
    return Backbone(architecture, weights, f"{origin}@{hashlib.sha256(weights).hexdigest()[:12]}")
