"""Making a recipe's small JPEGs. Fingerprints depend on these exact steps."""

from pathlib import Path

from PIL import Image, ImageOps

from rovebench.data.images import MAX_PIXELS
from rovebench.data.published.recipes import Shrinking
from rovebench.errors import InputError


def shrink(photo: Path, target: Path, settings: Shrinking) -> None:
    """Unlike `load_photo`, this ignores a colour profile, whose effect varies with LittleCMS."""
    side = settings.longest_side
    try:
        with Image.open(photo, formats=("JPEG", "PNG", "TIFF", "WEBP", "BMP")) as source:
            if source.width * source.height > MAX_PIXELS or source.mode[0] in "IF":
                raise ValueError("it has too many pixels, or greys of over 8 bits")
            source.draft("RGB", (2 * side, 2 * side))
            upright = ImageOps.exif_transpose(source).convert("RGBA")
    except Exception as error:  # Pillow's decoders raise many kinds on a damaged file
        raise InputError(
            f"{photo.name} cannot be shrunk: {error}. Narrow photos.files, or leave out `shrink`."
        ) from None
    sheet = Image.new("RGB", upright.size, "white")
    sheet.paste(upright, mask=upright)
    sheet.thumbnail((side, side), Image.Resampling.LANCZOS, reducing_gap=None)
    sheet.save(target, "JPEG", quality=settings.quality, optimize=settings.optimize)
