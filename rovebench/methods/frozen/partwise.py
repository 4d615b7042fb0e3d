"""The method `X-parts`: a vision transformer's patches, compared part by part."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from rovebench.errors import InputError
from rovebench.methods.frozen.parts import Parts
from rovebench.methods.interface import Embedder, Method, TrainingSet
from rovebench.methods.networks.embedder import NetworkEmbedder
from rovebench.methods.photos import Photos

_SIZES = (56, 1024)
_PATCHES_KEPT = 768 * 256  # in which the parts are found: 768 photos at 224 px, in 150 MB


def check_image_size(name: str, size: int) -> None:
    if not _SIZES[0] <= size <= _SIZES[1]:
        raise InputError(
            f"{name} takes an --image-size from {_SIZES[0]} to {_SIZES[1]}, not {size}. "
            "Change it, or give another --method."
        )


@dataclass(frozen=True, eq=False)
class PartsEmbedder(Embedder):
    network: NetworkEmbedder
    parts: dict[str, Tensor]

    def embed(self, photos: Photos) -> np.ndarray:
        return torch.cat([*map(Parts(**self.parts).describe, self.network.patches(photos))]).numpy()


@dataclass(frozen=True)
class PartWise(Method):
    network: NetworkEmbedder

    def fit(self, training: TrainingSet) -> Embedder:
        count = len(training.photos)
        room = min(count, _PATCHES_KEPT // self.network.patch_shape[0])
        sampled = training.photos[np.linspace(0, count - 1, room).round().astype(np.int64)]
        tokens = [photo for some in self.network.patches(sampled) for photo in some]
        return PartsEmbedder(self.network, vars(Parts.found_in(tokens)))
