"""From a folder of photos to embeddings, with no training."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rovebench.data.dataset import PhotoSet
from rovebench.data.opening import read_photos
from rovebench.embeddings import Embeddings
from rovebench.errors import InputError
from rovebench.methods.networks import runner as embedding
from rovebench.methods.networks.backbones import fetch_backbone
from rovebench.methods.networks.model import EmbeddingModel, ModelCard, load_model
from rovebench.methods.networks.workers import chunks
from rovebench.methods.parts import Parts
from rovebench.methods.settings import PARTWISE, Recipe

_PARTWISE_SIZES = (56, 1024)
_PATCHES_KEPT = 768 * 256  # in which the parts are found: 768 photos at 224 px, in 150 MB
_PHOTOS_AT_ONCE = 16


def embed_photos(
    path: str | Path,
    *,
    backbone: str | None = None,
    checkpoint: str | Path | None = None,
    image_size: int | None = None,
    skip_unreadable: bool = False,
    on_progress: Callable[[int], None] | None = None,
) -> Embeddings:
    """Embed a dataset's photos with a pretrained backbone, or with a trial's checkpoint."""
    return embed_photo_set(
        read_photos(path, skip_unreadable=skip_unreadable),
        backbone=backbone,
        checkpoint=Path(checkpoint) if checkpoint else None,
        image_size=image_size,
        on_progress=on_progress,
    )


def embed_photo_set(
    photos: PhotoSet,
    *,
    backbone: str | None,
    checkpoint: Path | None,
    image_size: int | None,
    on_progress: Callable[[int], None] | None,
) -> Embeddings:
    if checkpoint and (backbone or image_size):
        raise InputError(
            "A checkpoint has its own backbone and image size. Give --checkpoint alone."
        )
    size = image_size or Recipe.image_size
    photos = replace(photos, photos=(*photos.photos, *photos.undetermined))
    if checkpoint:
        model = load_model(checkpoint / "model.safetensors" if checkpoint.is_dir() else checkpoint)
    elif backbone and backbone.lower() != PARTWISE:
        fetched = fetch_backbone(backbone, image_size=size)
        model = EmbeddingModel(fetched.build(), ModelCard(fetched.architecture, size, "padded"))
    else:
        return _embed_by_parts(photos, size, on_progress or (lambda _: None))
    return embedding.embed_photos(model, photos.root, photos.photos, on_progress=on_progress)


class _Patches(nn.Module):
    """A vision transformer that gives the tokens of all its patches, end to end."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network: Any = network
        self.shape = (network.patch_embed.num_patches, network.num_features)
        self.num_features = math.prod(self.shape)

    def forward(self, images: Tensor) -> Tensor:
        tokens = self.network.forward_features(images)
        return tokens[:, self.network.num_prefix_tokens :].flatten(1)


def _embed_by_parts(photos: PhotoSet, size: int, on_progress: Callable[[int], None]) -> Embeddings:
    if not _PARTWISE_SIZES[0] <= size <= _PARTWISE_SIZES[1]:
        raise InputError(
            f"{PARTWISE} takes an --image-size from {_PARTWISE_SIZES[0]} to {_PARTWISE_SIZES[1]}, "
            f"not {size}. Change it, or give another --backbone."
        )
    fetched = fetch_backbone("dinov2-small", image_size=size)
    patches = _Patches(fetched.build())
    card = ModelCard(fetched.architecture, size, "padded", unit_length=False)
    model, count = EmbeddingModel(patches, card), len(photos.photos)

    def tokens_of(rows: NDArray[np.int64], done: int) -> Iterator[Tensor]:
        for chunk in chunks(range(len(rows)), _PHOTOS_AT_ONCE):
            some = [photos.photos[row] for row in rows[chunk]]
            vectors = embedding.embed_photos(model, photos.root, some).vectors
            on_progress(done + chunk.stop)
            yield torch.from_numpy(vectors).unflatten(1, patches.shape).half()

    room = min(count, _PATCHES_KEPT // patches.shape[0])
    sampled = np.linspace(0, count - 1, room).round().astype(np.int64)
    others = np.setdiff1d(np.arange(count), sampled)
    kept = list(tokens_of(sampled, 0))
    parts = Parts.found_in([photo for tokens in kept for photo in tokens])
    vectors = torch.cat([*map(parts.describe, chain(kept, tokens_of(others, room)))]).numpy()
    return embedding.labelled(vectors[np.concatenate([sampled, others]).argsort()], photos.photos)
