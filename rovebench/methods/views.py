"""How a photo is shown to a model at evaluation."""

from pathlib import Path
from typing import Literal

from PIL import Image, ImageOps

from rovebench.data.images import background_colour, load_photo

View = Literal["padded", "centre_crop"]

# The smallest training crop spans 0.28 of a photo, so more pixels than this would rarely be seen.
_KEPT_SIDES = 3
_CENTRE_SHARE = 224 / 256


def working_copy(path: Path, image_size: int) -> Image.Image:
    """Decode a photo at the resolution that training and evaluation both start from."""
    return load_photo(path, longest_side=_KEPT_SIDES * image_size)


def evaluation_view(photo: Image.Image, image_size: int, view: View) -> Image.Image:
    square = (image_size, image_size)
    if view == "padded":
        side = max(photo.size)
        padded = ImageOps.pad(photo, (side, side), color=background_colour(photo))
        return padded.resize(square, Image.Resampling.BILINEAR)
    scale = round(image_size / _CENTRE_SHARE) / min(photo.size)
    width, height = (int(side * scale + 1e-9) for side in photo.size)
    left, top = round((width - image_size) / 2), round((height - image_size) / 2)
    resized = photo.resize((width, height), Image.Resampling.BILINEAR)
    return resized.crop((left, top, left + image_size, top + image_size))
