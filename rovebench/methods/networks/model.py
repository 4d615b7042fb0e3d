"""The embedding model and its checkpoint file."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import safetensors.torch
import torch
from torch import Tensor, nn

from rovebench.errors import InputError
from rovebench.methods.networks.backbones import Architecture
from rovebench.methods.views import View

_FORMAT_VERSION = 1


@dataclass(frozen=True)
class ModelCard:
    """Everything but the weights that embedding a photo depends on."""

    architecture: Architecture
    image_size: int
    view: View
    embedding_size: int | None = None  # None: the backbone's pooled features
    unit_length: bool = True


class EmbeddingModel(nn.Module):
    """Maps images with values from 0 to 255 to raw embeddings."""

    mean: Tensor
    std: Tensor

    def __init__(self, backbone: nn.Module, card: ModelCard) -> None:
        super().__init__()
        self.card = card
        self.backbone = backbone
        for name in ("mean", "std"):
            values = 255 * torch.tensor(getattr(card.architecture, name)).view(-1, 1, 1)
            self.register_buffer(name, values, persistent=False)
        features: Any = getattr(backbone, "head_hidden_size", None) or backbone.num_features
        self.width: int = card.embedding_size or features
        self.head = (
            nn.Linear(features, card.embedding_size) if card.embedding_size else nn.Identity()
        )

    def forward(self, images: Tensor) -> Tensor:
        scaled = ((images - self.mean) / self.std).contiguous(memory_format=torch.channels_last)
        features = self.backbone(scaled)
        with torch.autocast(images.device.type, enabled=False):
            return self.head(features.to(self.mean.dtype))

    def train(self, mode: bool = True) -> Self:
        """Batch norm stays frozen, so an embedding never depends on the rest of its batch."""
        super().train(mode)
        for module in self.modules():
            if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d | nn.BatchNorm3d):
                module.eval()
        return self


def save_model(model: EmbeddingModel, path: Path) -> None:
    tensors = {key: value.cpu().contiguous() for key, value in model.state_dict().items()}
    header = {"format_version": _FORMAT_VERSION, **asdict(model.card)}
    safetensors.torch.save_file(tensors, path, metadata={"rovebench": json.dumps(header)})


def load_model(path: Path) -> EmbeddingModel:
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})["rovebench"])
        if (version := header.pop("format_version")) != _FORMAT_VERSION:
            raise InputError(f"{path} has format version {version}. Upgrade rovebench to read it.")
        card = ModelCard(Architecture(**header.pop("architecture")), **header)
        model = EmbeddingModel(card.architecture.build(), card)
        model.load_state_dict(safetensors.torch.load_file(path))
    except InputError:
        raise
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{path} is not a rovebench checkpoint ({type(error).__name__}: {error}). Give the "
            "model.safetensors of a trial, under trials/ in the folder of a sweep."
        ) from error
    return model
