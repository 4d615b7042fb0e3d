import hashlib

import numpy as np
import pytest
from PIL import Image

# Three families, each of two genera with two species.
TWELVE = (
    "(((Aus_a,Aus_b),(Bus_a,Bus_b)),(((Cus_a,Cus_b),(Dus_a,Dus_b)),((Eus_a,Eus_b),(Fus_a,Fus_b))));"
)


@pytest.fixture
def write_photos():
    """Write small photos into each folder. Their pixels depend on the folder's last name alone."""

    def write(root, folders, *, count=2):
        for folder in folders:
            (root / folder).mkdir(parents=True, exist_ok=True)
            for number in range(count):
                noise = hashlib.shake_128(f"{folder.split('/')[-1]}{number}".encode()).digest(192)
                pixels = np.frombuffer(noise, np.uint8).reshape(8, 8, 3)
                Image.fromarray(pixels).save(root / folder / f"{number}.png")
        return root

    return write


@pytest.fixture
def twelve():
    return [f"{genus}us_{epithet}" for genus in "ABCDEF" for epithet in "ab"]


@pytest.fixture
def clean(tmp_path, write_photos, twelve):
    """A faultless dataset of twelve species, with a tree."""
    root = write_photos(tmp_path / "clean", twelve)
    (root / "phylogeny.nwk").write_text(TWELVE)
    return root
