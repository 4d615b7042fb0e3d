"""Photos for timing, made on the spot so that a benchmark needs no download."""

import hashlib
import io
from pathlib import Path

import numpy as np
from PIL import Image

from rovebench.data.dataset import Dataset, Photo

_SPECIES = {"train": range(50), "val": range(50, 70), "test": range(70, 100)}
_PICTURES = 64


def synthetic_dataset(folder: Path, photos: int, size: tuple[int, int]) -> Dataset:
    """Write JPEGs of 100 species. A few pictures repeat, each time as a different file."""
    rng, pictures = np.random.default_rng(0), []
    for _ in range(_PICTURES):
        coarse = Image.fromarray(rng.integers(256, size=(25, 50, 3), dtype=np.uint8))
        coarse.resize(size, Image.Resampling.BICUBIC).save(jpeg := io.BytesIO(), "JPEG", quality=90)
        pictures.append(jpeg.getvalue())

    def write(number: int) -> Photo:
        content = pictures[number % _PICTURES] + str(number).encode()
        (folder / f"{number}.jpg").write_bytes(content)
        return Photo(
            f"{number}.jpg", f"species {number % 100}", hashlib.sha256(content).hexdigest()
        )

    return Dataset(
        name="synthetic",
        root=folder,
        photos=tuple(map(write, range(photos))),
        genera={},
        flip="vertical",
        simulated=True,
        splits={
            split: tuple(f"species {n}" for n in numbers) for split, numbers in _SPECIES.items()
        },
        reference=None,
        missing_from_tree=(),
        fingerprint="",
    )
