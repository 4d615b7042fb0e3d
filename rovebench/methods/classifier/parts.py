"""Showing a model only the specimen of a photo, or only its background."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from rovebench.data.dataset import Photo
from rovebench.data.masks import Mask, find_masks, load_mask, masks_folder
from rovebench.errors import InputError, listing

_GREY = 128  # hides neither a white specimen nor a black one
_TILES_ACROSS = 8
_MARGIN = 0.03  # of the longer side: masks miss hairs, and a specimen's edge is blurred


@dataclass(frozen=True)
class Masks:
    files: Mapping[str, str]  # of each photo, relative to the dataset
    digest: str

    @classmethod
    def of(cls, root: Path, photos: Sequence[Photo]) -> Self:
        found = find_masks(masks_folder(root), [photo.id for photo in photos])
        if lacking := [photo.id for photo in photos if photo.id not in found]:
            raise InputError(
                f"The background check needs a mask in {root / 'masks'} for every photo, and has "
                f"none for {listing(lacking)}. Make them with: rovebench data segment"
            )
        pairs = sorted(
            photo.digest + hashlib.sha256(found[photo.id].read_bytes()).hexdigest()
            for photo in photos
        )
        files = {photo: path.relative_to(root).as_posix() for photo, path in found.items()}
        return cls(files, hashlib.sha256("".join(pairs).encode()).hexdigest()[:16])


@dataclass(frozen=True)
class PartOfPhoto:
    """A treatment for the photo cache."""

    part: str  # specimen or background
    root: Path
    masks: Masks
    image_size: int

    @property
    def key(self) -> str:
        return f"{self.part}-{self.masks.digest}"

    def __call__(self, photo: Photo, image: Image.Image) -> Image.Image:
        pixels = np.asarray(image)
        mask = load_mask(self.root / self.masks.files[photo.id], image.size)
        if self.part == "specimen":
            return Image.fromarray(np.where(mask[..., None], pixels, np.uint8(_GREY)))
        rng = np.random.default_rng(int(photo.digest[:16], 16))
        return Image.fromarray(background_mosaic(pixels, mask, self.image_size, rng))


def background_mosaic(
    pixels: NDArray[np.uint8], mask: Mask, side: int, rng: np.random.Generator
) -> NDArray[np.uint8]:
    """Fill a square with tiles drawn from the background, or with grey if there is none.

    Painting the specimen over would leave its outline, from which a model can tell the species.
    """
    margin = max(1, round(_MARGIN * max(mask.shape)))
    near = ndimage.maximum_filter(mask, 2 * margin + 1)
    tile = -(-side // _TILES_ACROSS)
    while tile:
        # True at the top left corner of each tile that would touch the specimen or an edge.
        blocked = ndimage.maximum_filter(near, tile, mode="constant", cval=1, origin=-(tile // 2))
        if len(corners := np.argwhere(~blocked)):
            across = -(-side // tile)
            drawn = corners[rng.integers(len(corners), size=(across, across))]
            places = drawn.repeat(tile, axis=0).repeat(tile, axis=1)[:side, :side]
            within = np.arange(side) % tile
            return pixels[places[..., 0] + within[:, None], places[..., 1] + within]
        tile //= 2
    return np.full((side, side, 3), _GREY, np.uint8)
