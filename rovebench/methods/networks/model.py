"""The embedding model."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn

from rovebench.methods.networks.backbones import Architecture
from rovebench.methods.views import View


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
