"""From a folder of photos to embeddings, with no training."""

from collections.abc import Callable
from pathlib import Path

from rovebench.data.dataset import PhotoSet
from rovebench.data.reading import read_photos
from rovebench.embeddings import Embeddings
from rovebench.errors import InputError
from rovebench.learning import embedding
from rovebench.learning.backbones import fetch_backbone
from rovebench.learning.model import EmbeddingModel, ModelCard, load_model
from rovebench.learning.settings import UNTRAINED_BACKBONE, Recipe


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
    if checkpoint:
        model = load_model(checkpoint / "model.safetensors" if checkpoint.is_dir() else checkpoint)
    else:
        size = image_size or Recipe.image_size
        fetched = fetch_backbone(backbone or UNTRAINED_BACKBONE, image_size=size)
        model = EmbeddingModel(fetched.build(), ModelCard(fetched.architecture, size, "padded"))
    return embedding.embed_photos(model, photos.root, photos.photos, on_progress=on_progress)
