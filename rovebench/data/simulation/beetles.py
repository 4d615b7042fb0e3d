"""Drawing a beetle-like specimen from its traits, as a careless photographer would see it."""

import colorsys
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

# The range of each trait. Lengths are in units of about one body length; hues are turns.
TRAIT_RANGES = {
    "head_length": (0.08, 0.20),
    "head_width": (0.04, 0.12),
    "thorax_length": (0.12, 0.28),
    "thorax_width": (0.06, 0.19),
    "thorax_taper": (-0.5, 0.5),
    "thorax_squareness": (0.0, 0.7),
    "wing_length": (0.18, 0.58),
    "wing_width": (0.09, 0.27),
    "wing_taper": (-0.45, 0.35),
    "wing_squareness": (0.0, 0.7),
    "tail_length": (0.0, 0.34),
    "leg_length": (0.12, 0.32),
    "leg_thickness": (0.010, 0.034),
    "antenna_length": (0.10, 0.40),
    "antenna_club": (0.004, 0.034),
    "jaw_length": (0.0, 0.13),
    "head_hue": (-0.15, 0.65),
    "head_brightness": (0.1, 0.7),
    "thorax_hue": (-0.15, 0.65),
    "thorax_brightness": (0.15, 0.85),
    "wing_hue": (-0.15, 0.65),
    "wing_brightness": (0.2, 0.85),
    "saturation": (0.4, 0.95),
    "leg_brightness": (0.05, 0.7),
    "spot_size": (0.0, 0.5),
    "spot_position": (0.25, 0.75),
    "spot_hue": (-0.05, 0.3),
    "stripe_darkness": (0.0, 0.9),
}
_OVERSAMPLING = 2  # Pillow draws without anti-aliasing
_Colour = tuple[int, int, int]


class Mounting(NamedTuple):
    """How much photos differ in ways that have nothing to do with the species."""

    card_saturation: float = 0.16  # at most
    darkest_card: float = 0.72
    turn: float = 0.5  # at most, in radians
    smallest: float = 0.72  # as a share of the size that fills the photo


CARELESS = Mounting()
ON_COLOURED_CARDS = Mounting(card_saturation=1.0, darkest_card=0.1, turn=0.1, smallest=0.95)


def draw_beetle(
    traits: Mapping[str, float], size: int, rng: np.random.Generator, mounting: Mounting = CARELESS
) -> Image.Image:
    """Draw one specimen, head up, with a pose, size, card and lighting of its own."""
    length = sum(traits[f"{part}_length"] for part in ("head", "thorax", "wing", "tail"))
    pen = _Pen(size * _OVERSAMPLING, length + 0.32, mounting, rng)
    neck = -length / 2 + traits["head_length"] + 0.06
    shoulder = neck + traits["thorax_length"]
    _draw_limbs(pen, traits, neck, shoulder, rng)
    _draw_body(pen, traits, neck, shoulder)
    return _lit(pen.image.reduce(_OVERSAMPLING), rng)


class _Pen:
    """Draws on a speckled card in the specimen's own coordinates: x across, y to the tail."""

    def __init__(
        self, side: int, extent: float, mounting: Mounting, rng: np.random.Generator
    ) -> None:
        hue, saturation = rng.uniform(0, 1), rng.uniform(0, mounting.card_saturation)
        card = _colour(hue, saturation, rng.uniform(mounting.darkest_card, 0.98))
        self.image = Image.new("RGB", (side, side), card)
        self._draw = ImageDraw.Draw(self.image)
        for x, y, radius in rng.uniform(0, [side, side, side / 45], (rng.integers(7), 3)).tolist():
            self._draw.circle((x, y), radius, _shade(card, rng.uniform(0.55, 0.9)))
        angle = rng.uniform(-mounting.turn, mounting.turn)
        self._scale = side / extent * rng.uniform(mounting.smallest, 1.0)
        cos, sin = self._scale * np.cos(angle), self._scale * np.sin(angle)
        self._turn = np.array([[cos, sin], [-sin, cos]])
        self._centre = side * rng.uniform(0.45, 0.55, 2)

    def shape(self, points: NDArray[np.float64], colour: _Colour) -> None:
        self._draw.polygon(self._placed(points), colour)

    def stroke(self, points: NDArray[np.float64], width: float, colour: _Colour) -> None:
        self._draw.line(self._placed(points), colour, max(1, round(width * self._scale)), "curve")

    def spot(self, x: float, y: float, radius: float, colour: _Colour) -> None:
        self.shape(_outline(y - radius, 2 * radius, radius) + np.array([x, 0]), colour)

    def _placed(self, points: NDArray[np.float64]) -> list[float]:
        return (points @ self._turn + self._centre).ravel().tolist()


def _draw_limbs(
    pen: _Pen, traits: Mapping[str, float], neck: float, shoulder: float, rng: np.random.Generator
) -> None:
    colour = _colour(traits["thorax_hue"], traits["saturation"], traits["leg_brightness"])
    brow = neck - 0.8 * traits["head_length"]
    hips = [(shoulder - 0.08, 0.9), (shoulder + 0.03, 1.6), (shoulder + 0.12, 2.1)]
    for side in (-1, 1):
        for y, heading in hips:
            headings = heading + np.array([0, 0.8 * np.sign(heading - 1.2), 0])
            start = (side * 0.7 * traits["wing_width" if y > shoulder else "thorax_width"], y)
            leg = _limb(start, side * (headings + rng.normal(0, 0.22, 3)), traits["leg_length"])
            pen.stroke(leg, traits["leg_thickness"], colour)
        start = (side * 0.5 * traits["head_width"], brow)
        headings = rng.normal(0.6, 0.25) + np.arange(5) * rng.normal(0.2, 0.12)
        antenna = _limb(start, side * headings, traits["antenna_length"])
        pen.stroke(antenna, 0.012, colour)
        pen.spot(antenna[-1, 0], antenna[-1, 1], traits["antenna_club"], colour)
        jaw = _limb(start, side * np.array([0.3, -0.1, -0.8]), traits["jaw_length"] + 0.02)
        pen.stroke(jaw, 0.022, _shade(colour, 0.5))


def _draw_body(pen: _Pen, traits: Mapping[str, float], neck: float, shoulder: float) -> None:
    head, thorax, wing = (
        _colour(traits[f"{part}_hue"], traits["saturation"], traits[f"{part}_brightness"])
        for part in ("head", "thorax", "wing")
    )
    length, width = traits["wing_length"], traits["wing_width"]
    for segment in range(4, 0, -1):
        end = shoulder + 0.95 * length + traits["tail_length"] * segment / 4
        ring = _outline(end - 0.17, 0.17, width * (0.85 - 0.11 * segment), squareness=0.4)
        pen.shape(ring, _shade(head, 0.7 + 0.35 * (segment % 2)))

    top = shoulder - 0.02
    wings = _outline(top, length, width, traits["wing_taper"], traits["wing_squareness"])
    pen.shape(wings, wing)
    spot = _colour(traits["spot_hue"], 0.6, 0.95)
    for side in (-1, 1):
        for across in (0.3, 0.62):
            stripe = wings[3:16] * [side * across, 1]
            pen.stroke(stripe, 0.012, _shade(wing, 1 - traits["stripe_darkness"]))
        y = top + traits["spot_position"] * length
        pen.spot(side * 0.45 * width, y, 0.7 * traits["spot_size"] * min(width, length / 2), spot)
    pen.stroke(np.array([[0, top], [0, top + length]]), 0.008, _shade(wing, 0.3))

    length, width = traits["head_length"], traits["head_width"]
    pen.shape(_outline(neck - length, length + 0.03, width, squareness=0.25), head)
    for side in (-1, 1):
        pen.spot(side * 0.85 * width, neck - 0.55 * length, 0.018, (15, 15, 15))
    shape = (traits[f"thorax_{name}"] for name in ("length", "width", "taper", "squareness"))
    pen.shape(_outline(neck, *shape), thorax)


def _outline(
    top: float, length: float, half_width: float, taper: float = 0.0, squareness: float = 0.0
) -> NDArray[np.float64]:
    """Return an oval, clockwise from its top; `taper` widens its rear."""
    angles = np.linspace(0, 2 * np.pi, 36, endpoint=False)
    circle = np.column_stack([np.sin(angles), -np.cos(angles)])
    x, y = (np.sign(circle) * np.abs(circle) ** (1 - squareness)).T
    return np.column_stack([half_width * x * (1 + taper * y), top + length * (y + 1) / 2])


def _limb(
    start: tuple[float, float], headings: NDArray[np.float64], length: float
) -> NDArray[np.float64]:
    steps = np.column_stack([np.sin(headings), -np.cos(headings)]) * length / len(headings)
    return np.cumsum(np.vstack([start, steps]), axis=0)


def _lit(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    ramp = np.linspace(-1, 1, image.width)
    slope_x, slope_y = rng.normal(0, 0.07, 2)
    light = rng.uniform(0.8, 1.1) + slope_x * ramp[None, :] + slope_y * ramp[:, None]
    pixels = np.asarray(image) * light[:, :, None] * rng.normal(1, 0.035, 3)
    pixels += rng.normal(0, rng.uniform(1, 5), (*light.shape, 1))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def _colour(hue: float, saturation: float, brightness: float) -> _Colour:
    red, green, blue = colorsys.hsv_to_rgb(hue % 1, saturation, brightness)
    return round(255 * red), round(255 * green), round(255 * blue)


def _shade(colour: _Colour, factor: float) -> _Colour:
    red, green, blue = (min(255, round(value * factor)) for value in colour)
    return red, green, blue
