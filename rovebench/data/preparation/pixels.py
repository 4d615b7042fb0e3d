"""Turning, blanking and saving a photo."""

import io
from pathlib import PurePosixPath

from PIL import Image, ImageColor

from rovebench.data.masks import Mask
from rovebench.errors import InputError

Colour = tuple[int, int, int]

_OPTIONS: dict[str, dict[str, object]] = {
    "JPEG": {"quality": 95, "subsampling": 0},
    "PNG": {"compress_level": 3},
    "TIFF": {"compression": "tiff_adobe_deflate"},
    "WEBP": {"lossless": True},
    "AVIF": {"quality": 95},
}


def colour_named(name: str | None) -> Colour | None:
    if name is None:
        return None
    try:
        red, green, blue = ImageColor.getrgb(name.strip())[:3]
    except ValueError:
        raise InputError(
            f"--background {name} is no colour. Give a name such as white, or '#rrggbb'."
        ) from None
    return red, green, blue


def turned(image: Image.Image, clockwise: float, fill: Colour | int) -> Image.Image:
    """Turn on a canvas that grows to hold it all. Quarter turns keep every pixel exactly."""
    return image.rotate(-clockwise, Image.Resampling.BICUBIC, expand=True, fillcolor=fill)


def as_image(mask: Mask) -> Image.Image:
    return Image.fromarray(mask).convert("L")


def blanked(photo: Image.Image, mask: Mask, colour: Colour) -> Image.Image:
    return Image.composite(photo, Image.new("RGB", photo.size, colour), as_image(mask))


def encoded(image: Image.Image, name: str) -> bytes:
    """Save in the format that the name's suffix stands for, losing as little as it allows."""
    kind = Image.registered_extensions().get(PurePosixPath(name).suffix.lower(), "PNG")
    kind = "JPEG" if kind == "MPO" else kind if kind in Image.SAVE else "PNG"
    file = io.BytesIO()
    try:
        image.save(file, kind, **_OPTIONS.get(kind, {}))
    except (OSError, ValueError) as error:
        raise InputError(f"{name} cannot be saved as {kind}: {error}. Convert it to PNG.") from None
    return file.getvalue()
