"""Trays composed from real leaf outlines, with the true mask and heading of each specimen."""

import csv
import json
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

CELL, COLUMNS, ROWS = 230, 4, 3
CARDS = [(232, 230, 222), (214, 196, 160), (150, 160, 175), (45, 45, 50)]
LEAVES = [
    (70, 110, 50),
    (110, 70, 40),
    (175, 160, 105),
    (140, 60, 50),
    (95, 95, 90),
    (135, 160, 120),
]


@dataclass
class Truth:
    mask: np.ndarray  # of the crop, after its coarse rotation
    heading: float  # in that crop, in degrees clockwise from pointing right
    elongation: float


def long_axis(mask):
    """By singular values of the pixels' places, which the product does not use."""
    points = np.argwhere(mask)[:, ::-1]
    _, lengths, axes = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    return np.degrees(np.arctan2(axes[0, 1], axes[0, 0])), lengths[0] / lengths[1]


def write_document(path, items, *, version=2, extension=".jpg"):
    document = {"inselect version": version, "scanned extension": extension, "items": items}
    path.write_text(json.dumps(document, indent=4))


def compose_trays(folder, leaves, *, seed=0, cluttered=False):
    """Write tray photos and Inselect documents. Return the truth by each crop's file name."""
    folder.mkdir(parents=True, exist_ok=True)
    rng, truths, each = np.random.default_rng(seed), {}, COLUMNS * ROWS
    for tray, start in enumerate(range(0, len(leaves), each)):
        pixels, items = _card(rng, CARDS[tray % len(CARDS)], cluttered), []
        shadow = rng.uniform(3, 7, 2) * rng.choice([-1, 1], 2), rng.uniform(0.25, 0.45)
        for number, leaf in enumerate(leaves[start : start + each]):
            item, truth = _place(rng, pixels, leaf, divmod(number, COLUMNS), shadow)
            items.append(item)
            truths[f"tray{tray}_{number + 1:03}.png"] = truth
        y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in pixels.shape[:2]), indexing="ij")
        light = 0.92 + rng.uniform(-0.15, 0.15, 2) @ np.stack([x, y], 1) - 0.12 * (x * x + y * y)
        pixels = ndimage.gaussian_filter(pixels * light[..., None], (0.7, 0.7, 0))
        pixels += rng.normal(0, 5, pixels.shape)
        photo = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
        photo.save(folder / f"tray{tray}.jpg", quality=75)
        write_document(folder / f"tray{tray}.inselect", items)
    return truths


def overlaps(masks, truths):
    """Return the intersection over union of each mask under a folder, by name."""
    found = {path.name: np.asarray(Image.open(path)) > 127 for path in masks.rglob("*.png")}
    return {
        name: (found[name] & truth.mask).sum() / (found[name] | truth.mask).sum()
        for name, truth in truths.items()
    }


def reported_turns(oriented):
    with (oriented / "preparation/turns.csv").open(encoding="utf-8-sig") as file:
        return {r["path"].rpartition("/")[2]: float(r["turned"]) for r in csv.DictReader(file)}


def measured_turns(before, after):
    """Find from the pixels alone how far each mask under a folder was turned, clockwise."""

    def framed(mask):
        return np.asarray(mask.crop(mask.getbbox()).resize((64, 64)), dtype=float)

    def turn(path):
        old, new = Image.open(path), Image.open(after / path.relative_to(before))
        angle = long_axis(np.asarray(new) > 127)[0] - long_axis(np.asarray(old) > 127)[0]
        return min(
            (angle, angle + 180),
            key=lambda each: abs(framed(old.rotate(-each, expand=True)) - framed(new)).sum(),
        )

    return {path.name: turn(path) for path in before.rglob("*.png")}


def heading_errors(turns, truths):
    """Return how far from pointing left each elongated specimen ends, from 0 to 180 degrees."""
    return [
        abs((truth.heading + turns[name]) % 360 - 180)
        for name, truth in truths.items()
        if truth.elongation >= 1.5
    ]


def _mottle(rng, shape, grain):
    coarse = rng.normal(size=(shape[0] // grain + 2, shape[1] // grain + 2)).astype(np.float32)
    return np.asarray(Image.fromarray(coarse).resize(shape[1::-1], Image.Resampling.BICUBIC))


def _card(rng, colour, cluttered):
    """A card with grain and dust, or one ruled and stained in the specimens' own colours."""
    card = Image.new("RGB", ((COLUMNS + 1) * CELL, (ROWS + 1) * CELL), colour)
    draw = ImageDraw.Draw(card)
    for _ in range(150):
        place = rng.uniform(0, card.size)
        draw.circle(place.tolist(), rng.uniform(0.5, 2), (70, 60, 50))
        if cluttered:
            ink = LEAVES[rng.integers(len(LEAVES))]
            draw.line([*place, *(place + rng.normal(0, 200, 2))], ink, int(rng.integers(2, 9)))
    pixels = np.asarray(card, dtype=np.float32)
    stains = 0.12 if cluttered else 0.01
    return (
        pixels
        * (1 + 0.02 * _mottle(rng, pixels.shape, 3) + stains * _mottle(rng, pixels.shape, 40))[
            ..., None
        ]
    )


def _place(rng, pixels, leaf, cell, shadow):
    outline = Image.open(leaf)
    axis, elongation = long_axis(np.asarray(outline) > 127)
    turn, scale = rng.uniform(0, 360), rng.uniform(0.65, 0.9)
    outline = outline.resize([round(scale * side) for side in outline.size])
    outline = outline.rotate(-turn, Image.Resampling.BICUBIC, expand=True)
    outline = outline.crop(outline.getbbox())

    # The leaf lies in the middle of a window of two cells a side.
    window = Image.new("L", (2 * CELL, 2 * CELL))
    window.paste(outline, (CELL - outline.width // 2, CELL - outline.height // 2))
    cover = np.asarray(window, dtype=np.float32) / 255
    top, left = cell[0] * CELL, cell[1] * CELL
    view = pixels[top : top + 2 * CELL, left : left + 2 * CELL]
    shade = np.roll(cover, shadow[0].round().astype(int), (0, 1))
    view *= 1 - shadow[1] * ndimage.gaussian_filter(shade, 3)[..., None]
    markings = 1 + 0.12 * _mottle(rng, cover.shape, 25) + 0.06 * _mottle(rng, cover.shape, 4)
    colour = np.array(LEAVES[rng.integers(len(LEAVES))]) * rng.uniform(0.85, 1.15)
    view += cover[..., None] * (colour * markings[..., None] - view)

    # Loose boxes, so that some take in the tip of a neighbour.
    x0, y0, x1, y1 = np.array(window.getbbox()) + rng.integers(8, 30, 4) * [-1, -1, 1, 1]
    height, width = pixels.shape[:2]
    quarters = round((270 - axis - turn) / 90) % 4  # that bring the head nearest to up
    item = {
        "fields": {"scientificName": leaf.parent.name.replace("_", " ")},
        "rect": [(left + x0) / width, (top + y0) / height, (x1 - x0) / width, (y1 - y0) / height],
        "rotation": 90 * quarters,
    }
    mask = np.rot90(cover[y0:y1, x0:x1] > 0.5, -quarters)
    return item, Truth(mask, axis + turn + 90 * quarters, elongation)
