"""A figure as PDF, with text that stays text. Reads only the SVG that rovebench writes."""

import base64
import io
import re
import warnings
from collections.abc import Mapping
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, fontManager, get_font
from matplotlib.image import AxesImage
from matplotlib.patches import Circle, PathPatch
from matplotlib.path import Path
from matplotlib.text import Text
from PIL import Image

from rovebench.report.figures.svg import PAGE_WIDTH

_POINTS = 180 / 25.4 * 72 / PAGE_WIDTH  # in a unit of the SVG
_FONTS = ("Arial", "Liberation Sans", "DejaVu Sans")  # the last comes with matplotlib
_ANCHORS = {"start": "left", "middle": "center", "end": "right"}


def as_pdf(svg: str) -> bytes:
    root = ElementTree.fromstring(svg)
    width, height = (float(root.attrib[side]) for side in ("width", "height"))
    file = io.BytesIO()
    with mpl.rc_context(), warnings.catch_warnings():
        mpl.rcdefaults()  # a user's settings, such as TeX for all text, must not reach the figure
        installed = fontManager.get_font_names()
        mpl.rcParams["font.family"] = [font for font in _FONTS if font in installed]
        mpl.rcParams["pdf.fonttype"] = 42  # TrueType, which journals ask for and editors can edit
        # The report names such letters once; matplotlib would warn of each.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = Figure(figsize=(width * _POINTS / 72, height * _POINTS / 72))
        axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
        axes.set_axis_off()
        for order, artist in enumerate(_artists(root, {}, axes)):
            axes.add_artist(artist).set(zorder=order, clip_on=False)
        figure.savefig(file, format="pdf", metadata={"CreationDate": None})
    return file.getvalue()


def unprintable(words: str) -> set[str]:
    """Return the letters that none of the PDF's fonts has."""
    installed = fontManager.get_font_names()
    letters = set(words)
    for family in set(_FONTS).intersection(installed):
        file = fontManager.findfont(FontProperties(family=[family], style="italic"))
        letters -= set(map(chr, get_font(file).get_charmap()))
    return letters


def _artists(
    element: ElementTree.Element, inherited: Mapping[str, str], axes: Axes
) -> list[Artist]:
    values = {**inherited, **{key.rpartition("}")[2]: v for key, v in element.attrib.items()}}
    match element.tag.rpartition("}")[2]:
        case "svg" | "g":
            return [artist for child in element for artist in _artists(child, values, axes)]
        case "text":
            return [_text(element.text or "", values)]
        case "image":
            return [_image(values, axes)]
        case "path" if not values["d"]:
            return []
        case "path":
            patch: PathPatch | Circle = PathPatch(_outline(values["d"]))
        case "circle":
            patch = Circle((float(values["cx"]), float(values["cy"])), float(values["r"]))
        case "rect":  # the white ground
            return []
        case other:
            raise ValueError(f"cannot print <{other}>")
    line = float(values.get("stroke-width", 1))
    patch.set(facecolor=values["fill"], edgecolor=values.get("stroke", "none"))
    patch.set(linewidth=line * _POINTS)
    patch.set_capstyle("projecting" if values.get("stroke-linecap") == "square" else "butt")
    if dashes := values.get("stroke-dasharray"):
        patch.set_linestyle((0, [float(dash) / line for dash in dashes.split()]))
    return [patch]


def _text(words: str, values: Mapping[str, str]) -> Text:
    label = Text(float(values["x"]), float(values["y"]), words, parse_math=False)
    label.set(
        color=values["fill"],
        fontsize=float(values["font-size"]) * _POINTS,
        fontstyle=values.get("font-style", "normal"),
        fontweight=values.get("font-weight", "normal"),
        horizontalalignment=_ANCHORS[values.get("text-anchor", "start")],
    )
    return label


def _image(values: Mapping[str, str], axes: Axes) -> AxesImage:
    x, y, width, height = (float(values[key]) for key in ("x", "y", "width", "height"))
    # Without interpolation, the PDF keeps every pixel.
    image = AxesImage(axes, interpolation="none", extent=(x, x + width, y + height, y))
    file = io.BytesIO(base64.b64decode(values["href"].partition(",")[2]))
    image.set_data(np.asarray(Image.open(file)))
    return image


def _outline(steps: str) -> Path:
    points: list[tuple[float, float]] = []
    codes = []
    for step, arguments in re.findall(r"([A-Za-z])([^A-Za-z]*)", steps):
        numbers = [float(number) for number in arguments.split()]
        x, y = points[-1] if points else (0, 0)
        if step in "HhV":
            (to,) = numbers
            numbers = {"H": [to, y], "h": [x + to, y], "V": [x, to]}[step]
        elif step not in "MLC":
            raise ValueError(f"cannot print the step {step} of a path")
        points += zip(numbers[::2], numbers[1::2], strict=True)
        codes += [{"M": Path.MOVETO, "C": Path.CURVE4}.get(step, Path.LINETO)] * (len(numbers) // 2)
    return Path(points, codes)
