"""Species that differ in outline alone, on cards whose tint may give them away."""

import numpy as np
from PIL import Image

from rovebench.data.masks import save_mask

HALF_SIDES = {"Longa_una": (11, 3), "Longa_dua": (3, 11), "Lata_una": (8, 8), "Lata_dua": (3, 3)}
CARDS = 190 + 40 * np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0]])


def write_shapes(folder, *, leaking):
    rng = np.random.default_rng(0)
    offsets = np.abs(np.indices((40, 40)) - 20)
    for number, (species, (height, width)) in enumerate(HALF_SIDES.items()):
        (folder / species).mkdir(parents=True)
        for photo in range(40):
            mask = (offsets[0] <= height) & (offsets[1] <= width)
            mask = np.roll(mask, rng.integers(-2, 3, 2), (0, 1))
            card = CARDS[number if leaking else rng.integers(len(CARDS))]
            pixels = np.where(mask[..., None], 30, card) + rng.normal(0, 4, (40, 40, 3))
            Image.fromarray(pixels.astype(np.uint8)).save(folder / species / f"{photo}.png")
            save_mask(mask, folder / "masks" / species / f"{photo}.png")
    return folder
