"""Backbones that timm can build, but whose makers publish the weights for another library."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rovebench.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

_DINOV2_WIDTHS = {"small": 384, "base": 768, "large": 1024}
_BIOCLIP = "imageomics/bioclip"
NAMES = (*(f"dinov2-{size}" for size in _DINOV2_WIDTHS), "bioclip")

# From the names in the transformers library to those of the original release, which timm reads.
_DINOV2_RENAMES = {
    r"embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"embeddings\.position_embeddings": "pos_embed",
    r"embeddings\.": "",
    r"encoder\.layer": "blocks",
    r"attention\.output\.dense": "attn.proj",
    r"attention\.attention": "attn",
    r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
    r"layernorm": "norm",
}


def foreign_source(name: str, *, pretrained: bool) -> tuple[str, dict[str, Any]] | None:
    """Return the timm architecture and where its weights are, or None if `name` is timm's own."""
    config = Path(name, "config.json")
    if config.is_file():
        described = json.loads(config.read_bytes())
        if described.get("model_type") != "dinov2":
            return None
        size = {width: size for size, width in _DINOV2_WIDTHS.items()}.get(described["hidden_size"])
        if size is None:
            raise InputError(f"{name} is not a small, base or large DINOv2. Give one of those.")
        return _dinov2(size, Path(name, "model.safetensors") if pretrained else None)
    if name.lower() in ("bioclip", _BIOCLIP):
        source = {"hf_hub_id": _BIOCLIP, "hf_hub_filename": "open_clip_pytorch_model.bin"}
        return "vit_base_patch16_clip_224.laion2b", source
    named = re.fullmatch(r"(?:facebook/)?dinov2(?:[-_](small|base|large))?", name.lower())
    if not named:
        return None
    from huggingface_hub import hf_hub_download

    size = named[1] or "small"
    hub_id = f"facebook/dinov2-{size}"
    return _dinov2(size, Path(hf_hub_download(hub_id, "model.safetensors")) if pretrained else None)


def _dinov2(size: str, weights: Path | None) -> tuple[str, dict[str, Any]]:
    source: dict[str, Any] = {"hf_hub_id": f"facebook/dinov2-{size}"}
    if weights:
        source["state_dict"] = _in_original_layout(weights)
    return f"vit_{size}_patch14_dinov2", source


def _in_original_layout(weights: Path) -> "dict[str, Tensor]":
    import safetensors.torch
    import torch

    tensors = {}
    for key, tensor in safetensors.torch.load_file(weights).items():
        for theirs, original in _DINOV2_RENAMES.items():
            key = re.sub(theirs, original, key)
        tensors[key] = tensor
    for key in [key for key in tensors if ".query." in key]:
        parts = [tensors.pop(key.replace("query", part)) for part in ("query", "key", "value")]
        tensors[key.replace("query", "qkv")] = torch.cat(parts)
    return tensors
