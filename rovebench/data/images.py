"""Decoding a photo in any common format to upright 8-bit sRGB.

Importing this needs Pillow and NumPy alone.
"""

import ctypes
import io
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from rovebench.errors import InputError

MAX_PIXELS = 200_000_000
# Pillow's own guard would warn about a 100-megapixel scan.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)

# Pillow would take many of these for a TIFF, and quietly decode only the embedded preview.
RAW_SUFFIXES = (".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2", ".pef")
HEIF_SUFFIXES = (".heic", ".heif")
# Left open, Pillow would also try formats that start other programs, such as PostScript.
_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF", "JPEG2000", "PPM", "AVIF")
_TOO_LARGE = f"it has more than {MAX_PIXELS // 10**6} megapixels"
# Threads take turns with photos past this size, so that memory does not grow with their number.
_LARGE_PIXELS = 16_000_000
_large_photo = threading.Lock()

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class UnreadablePhotoError(InputError):
    """A photo cannot be decoded."""

    def __init__(self, message: str, cause: str = "") -> None:
        super().__init__(message)
        self.cause = cause


def load_photo(path: str | Path, *, longest_side: int | None = None) -> Image.Image:
    """Return the photo upright and in RGB, reduced (never enlarged) to `longest_side`."""
    try:
        return _decode(Path(path), longest_side)
    except MemoryError:
        raise
    except Exception as error:  # Pillow's decoders raise many kinds on a damaged file
        cause = _cause_of(error)
        raise UnreadablePhotoError(
            f"{path} cannot be read: {cause}. Replace it with a sound JPEG, PNG or TIFF.", cause
        ) from None


def photo_size(path: Path) -> tuple[int, int]:
    """Return the upright width and height of a photo that is known to be readable."""
    with Image.open(path, formats=_formats_for(path)) as image:
        # Pillow turns a TIFF's size itself, and would decode a whole PNG to look for a late tag.
        exif = {} if image.format == "TIFF" else Image.Image.getexif(image)
        return (
            image.size[::-1] if exif.get(ExifTags.Base.Orientation) in (5, 6, 7, 8) else image.size
        )


def background_colour(image: Image.Image) -> tuple[int, int, int]:
    """Return the median colour of the image's outermost pixels."""
    width, height = image.size
    edges = [
        (0, 0, width, 1),
        (0, height - 1, width, height),
        (0, 0, 1, height),
        (width - 1, 0, width, height),
    ]
    border = [np.asarray(image.crop(edge).convert("RGB")).reshape(-1, 3) for edge in edges]
    red, green, blue = np.median(np.concatenate(border), axis=0).tolist()
    return round(red), round(green), round(blue)


def _cause_of(error: Exception) -> str:
    if isinstance(error, UnidentifiedImageError):
        return "it is empty, damaged or not in a supported format"
    if isinstance(error, Image.DecompressionBombError):
        return _TOO_LARGE
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    return str(error).strip() or "it is damaged"


def _decode(path: Path, longest_side: int | None) -> Image.Image:
    with path.open("rb") as file:
        image: Image.Image = Image.open(file, formats=_formats_for(path))
        if image.width * image.height > MAX_PIXELS:
            raise ValueError(_TOO_LARGE)
        full_short, full_long = sorted(image.size)
        long = min(full_long, longest_side or full_long)
        short = max(1, round(full_short * long / full_long))
        if image.format in ("JPEG", "MPO"):
            # These decode at down to an eighth of their size; twice the target keeps them sharp.
            image.draft(None, _oriented_like(image, 2 * long, 2 * short))

        # A progressive JPEG is held whole while it is decoded, however small the result.
        held = full_short * full_long if "progressive" in image.info else image.width * image.height
        with _one_at_a_time() if held > _LARGE_PIXELS else nullcontext():
            image.load()
            # Read after loading, because Pillow turns a TIFF itself and then drops the tag.
            turn = _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
            profile = image.info.get("icc_profile")
            # Each step rebinds `image`, so that only two full-size copies exist at once.
            image = _eight_bit(image)
            if image.has_transparency_data:
                image = image.convert("RGBA") if image.mode != "RGBA" else image
                image = _on_white(image)
            if image.mode not in ("L", "RGB") and not (image.mode == "CMYK" and profile):
                image = image.convert("RGB")
            if turn is not None:
                image = image.transpose(turn)
            size = _oriented_like(image, long, short)
            image = image.resize(size, Image.Resampling.BICUBIC, reducing_gap=3.0)
            return _in_srgb(image, profile)


@contextmanager
def _one_at_a_time() -> Iterator[None]:
    with _large_photo:
        _give_back_memory()
        try:
            yield
        finally:
            _give_back_memory()


def _give_back_memory() -> None:
    # glibc keeps what a thread has freed for that thread, so each would hold a whole photo.
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _formats_for(path: Path) -> tuple[str, ...]:
    suffix = path.suffix.lower()
    if suffix in RAW_SUFFIXES:
        raise ValueError("it is a camera's raw file, which must be developed first")
    if suffix in HEIF_SUFFIXES:
        import pi_heif

        pi_heif.register_heif_opener()
        return ("HEIF", *_FORMATS)
    return _FORMATS


def _oriented_like(image: Image.Image, long: int, short: int) -> tuple[int, int]:
    return (long, short) if image.width >= image.height else (short, long)


def _eight_bit(image: Image.Image) -> Image.Image:
    """Scale deep greyscale to 0..255, where Pillow's conversion would clip it to white."""
    if image.mode != "F" and not image.mode.startswith("I"):
        return image
    tags = getattr(image, "tag_v2", {})
    values = np.asarray(image)
    if image.mode == "F":
        white = 1
    else:
        white = 4095 if tags.get(ExifTags.Base.BitsPerSample) == (12,) else 65535
    if not (values.min() >= 0 and values.max() <= white):
        raise ValueError(f"its grey values are not all between 0 and {white}")
    grey = np.empty(values.shape, dtype=np.uint8)
    for top in range(0, len(values), 256):  # in bands, to spare a full-size copy in floats
        grey[top : top + 256] = np.rint(values[top : top + 256] * (255 / white))
    if tags.get(ExifTags.Base.PhotometricInterpretation) == 0:  # zero stands for white
        grey = 255 - grey
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    return Image.fromarray(grey)


def _on_white(image: Image.Image) -> Image.Image:
    sheet = Image.new("RGB", image.size, "white")
    sheet.paste(image, mask=image)
    return sheet


def _in_srgb(image: Image.Image, profile: object) -> Image.Image:
    transform = _srgb_transform(profile, image.mode) if isinstance(profile, bytes) else None
    if transform is not None:
        image = transform.apply(image)
    elif image.mode != "RGB":
        image = image.convert("RGB")
    image.info = {}  # or saving it again would repeat the turn and the colour conversion
    return image


@lru_cache(maxsize=16)
def _srgb_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        return ImageCms.buildTransform(
            io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB"
        )
    except ImageCms.PyCMSError:
        return None  # damaged, or left over from another colour mode: viewers ignore it too
