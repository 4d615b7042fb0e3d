"""A linear layer on the features of a frozen network."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from rovebench.methods.interface import Embedder
from rovebench.methods.networks.embedder import NetworkEmbedder
from rovebench.methods.photos import Photos


@dataclass(frozen=True, eq=False)
class Head(Embedder):
    network: NetworkEmbedder
    centre: np.ndarray
    matrix: np.ndarray
    unit_length: bool

    def embed(self, photos: Photos) -> np.ndarray:
        vectors = (self.network.remembered(photos) - self.centre) @ self.matrix
        return normalize(torch.from_numpy(vectors)).numpy() if self.unit_length else vectors


class HeadLayer(nn.Module):
    """Starts as an orthogonal projection, which keeps the backbone's distances as well as any.

    Only the change from there is a parameter. Where a loss has nothing to ask, as of identical
    positives, weight decay then leads back to the start, and not to a matrix of zeros.
    """

    centre: Tensor
    spread: Tensor
    start: Tensor

    def __init__(self, features: Tensor, size: int) -> None:
        super().__init__()
        self.register_buffer("centre", features.mean(dim=0))
        self.register_buffer("spread", (features - self.centre).std().clamp(min=1e-6))
        self.register_buffer("start", nn.init.orthogonal_(torch.empty(features.shape[1], size)))
        self.change = nn.Parameter(torch.zeros_like(self.start))

    def matrix(self) -> Tensor:
        return (self.start + self.change) / self.spread

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.centre) @ self.matrix()
