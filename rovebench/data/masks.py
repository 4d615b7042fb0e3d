"""Where a dataset's masks lie, and how they are read and written. See docs/preparing.md."""

from collections import Counter
from collections.abc import Collection
from pathlib import Path, PurePosixPath
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from rovebench.errors import InputError
from rovebench.files import replacing

MASKS_FOLDER = "masks"
Mask = NDArray[np.bool_]  # height x width; true on the specimen

_SUFFIXES = (".png", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".jpg", ".jpeg")
_FORMATS = ("PNG", "TIFF", "BMP", "GIF", "WEBP", "JPEG")
_MOST_LABELS = 16  # a mask whose values all lie below this numbers its objects


def masks_folder(root: Path) -> Path | None:
    """Return the `masks` folder of the dataset at `root`, if it has one."""
    found = (item for item in sorted(root.iterdir()) if item.name.lower() == MASKS_FOLDER)
    return next((item for item in found if item.is_dir()), None)


def find_masks(folder: Path | None, photo_ids: Collection[str]) -> dict[str, Path]:
    """Map each photo that has a mask in `folder` to that mask's file."""
    if folder is None:
        return {}
    listed: dict[Path, dict[str, Path]] = {}

    def look_up(name: str) -> Path | None:
        path = folder
        for part in name.split("/"):
            if path not in listed:
                items = sorted(path.iterdir()) if path.is_dir() else []
                listed[path] = {_key(item.name): item for item in items}
            if _key(part) not in listed[path]:
                return None
            path = listed[path][_key(part)]
        return path

    masks = {}
    for photo, name in mask_names(photo_ids).items():
        stem = name.removesuffix(".png")
        stems = dict.fromkeys([stem, _below_images(photo), f"{stem}_mask", f"images/{stem}"])
        names = (stem + suffix for stem in stems for suffix in _SUFFIXES)
        if found := next(filter(None, map(look_up, names)), None):
            masks[photo] = found
    return masks


def mask_names(photo_ids: Collection[str]) -> dict[str, str]:
    """Return the usual name of each photo's mask, from the masks folder."""
    stems = {photo: str(PurePosixPath(_below_images(photo)).with_suffix("")) for photo in photo_ids}
    uses = Counter(map(_key, stems.values()))
    # `1.jpg` and `1.tif` cannot share `1.png`, so each keeps its own suffix too.
    return {
        photo: (stem if uses[_key(stem)] == 1 else _below_images(photo)) + ".png"
        for photo, stem in stems.items()
    }


def load_mask(path: Path, size: tuple[int, int]) -> Mask:
    """Read a mask at `size`, the width and height at which its upright photo was loaded."""
    try:
        with Image.open(path, formats=_FORMATS) as stored:
            mask = _specimen_in(ImageOps.exif_transpose(stored))
    except MemoryError:
        raise
    except Exception as error:  # Pillow's decoders raise many kinds on a damaged file
        raise InputError(f"The mask {path} cannot be read: {error}. Save it as a PNG.") from None
    height, width = mask.shape
    if (width, height) == size:
        return mask
    # Either may be a reduced copy of the other, with each side rounded to a whole pixel.
    if abs(width * size[1] - height * size[0]) > max(width, height) + max(size):
        raise InputError(
            f"The mask {path} is {width} x {height} pixels, which is not the shape of its photo "
            f"({size[0]} x {size[1]} as read). Draw it on the whole, upright photo."
        )
    grey = Image.fromarray(mask).convert("L")
    return np.asarray(grey.resize(size, Image.Resampling.BILINEAR)) >= 128


def looks_like_a_mask(path: Path) -> bool:
    """Tell a mask from a photo: it has a few flat colours, or is all but black and white."""
    try:
        with Image.open(path, formats=_FORMATS) as stored:
            image = stored.convert("RGB")
    except Exception:  # whoever reads it as a photo names the fault
        return False
    if image.getcolors(_MOST_LABELS):
        return True
    red, green, blue = np.moveaxis(np.asarray(image), 2, 0)
    is_grey = np.array_equal(red, green) and np.array_equal(red, blue)
    return is_grey and bool(((red < 32) | (red > 223)).mean() > 0.95)


def save_mask(mask: Mask, path: Path) -> None:
    with replacing(path) as partial:
        Image.fromarray(mask).convert("L").save(partial, "PNG")


def _specimen_in(image: Image.Image) -> Mask:
    if image.has_transparency_data:
        opaque = np.asarray(image.convert("RGBA").getchannel("A")) >= 128
        if not opaque.all():
            return opaque
    if image.mode in ("L", "F") or image.mode.startswith("I"):
        values = np.asarray(image)
    else:
        values = np.asarray(image.convert("RGB")).max(axis=2)
    highest = values.max()
    if image.mode != "F" and highest < _MOST_LABELS:
        return np.asarray(values > 0)
    return np.asarray(values > highest / 2)


def _below_images(photo_id: str) -> str:
    first, _, rest = photo_id.partition("/")
    return rest if rest and first.lower() == "images" else photo_id


def _key(name: str) -> str:
    return normalize("NFC", name).casefold()
