"""Turning each specimen so that its principal axis is horizontal."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import yaml
from PIL import Image
from skimage.measure import moments_central

from rovebench.data.images import background_colour, load_photo
from rovebench.data.masks import MASKS_FOLDER, Mask, load_mask, mask_names
from rovebench.data.preparation.folder_record import filling
from rovebench.data.preparation.outlines import border_of, checked
from rovebench.data.preparation.output import Made, PhotoWork, Run, stamp_of
from rovebench.data.preparation.pixels import Colour, as_image, blanked, encoded, turned
from rovebench.data.preparation.plain import segment_plain
from rovebench.data.preparation.sheets import read_column, write_csv
from rovebench.data.preparation.sources import Source, companions
from rovebench.data.reading.properties import MOST_BYTES, read_properties
from rovebench.errors import InputError, listing
from rovebench.yaml_files import read_yaml

logger = logging.getLogger(__name__)

Side = Literal["left", "up", "right", "down"]
_TURN_TO_LEFT = {"left": 0, "up": -90, "right": 180, "down": 90}  # clockwise
# Half way between left and up: specimens that all face any one side then end up facing one way.
_TURN_IF_UNSTATED = -45
_LEAST_ELONGATION = 1.2
_CLOSE_CALL = 10  # degrees from the point where head and tail would swap
_MARGIN = 0.05  # of the specimen's length
_MEASURED_SIDE = 1024


@dataclass(frozen=True)
class Heading:
    """What is known of where the heads point."""

    head: Side | None = None  # after the coarse rotation, if any
    rotations: Mapping[str, float] = field(default_factory=dict)  # coarse, clockwise, not yet made


@dataclass(frozen=True)
class Oriented:
    images: int
    doubtful: int
    reused: int
    skipped: list[str]
    turns: str


def principal_axis(mask: Mask) -> tuple[float, float]:
    """Return the long axis, in degrees clockwise from horizontal, and length over width."""
    grey = as_image(mask).reduce(math.ceil(max(mask.shape) / _MEASURED_SIDE))
    weights = np.asarray(grey, dtype=float)
    if not weights.any():
        return 0.0, 1.0
    moments = moments_central(weights, order=2) / weights.sum()
    # A pixel is a square, not a point: so even a line has a width.
    across, down, both = moments[0, 2] + 1 / 12, moments[2, 0] + 1 / 12, moments[1, 1]
    short, long = np.linalg.eigvalsh([[across, both], [both, down]])
    return math.degrees(math.atan2(2 * both, across - down)) / 2, math.sqrt(long / short)


def read_rotations(path: Path, source: Source) -> dict[str, float]:
    rotations = {}
    for name, (line, cell) in read_column(path, "rotation", source.photos).items():
        try:
            degrees = float(cell.rstrip("°º ").replace(",", ".").replace("\u2212", "-"))
        except ValueError:
            degrees = math.nan
        if not abs(degrees) <= 360:
            raise InputError(
                f"{path}, line {line}: the rotation is {cell!r}. Write clockwise degrees, from "
                "-360 to 360."
            )
        rotations[name] = degrees
    if lacking := [name for name in source.photos if name not in rotations]:
        logger.warning("%s gives no rotation for %s, so 0 is used.", path, listing(lacking, 5))
    return rotations


def orient_photos(
    source: Source, run: Run, heading: Heading, *, background: Colour | None = None
) -> Oriented:
    saved = source.saved_names()
    source = source.renamed(saved)
    rotations = {saved[name]: turn for name, turn in heading.rotations.items()}
    targets = mask_names(source.photos)

    def make(name: str) -> Made:
        photo, given = load_photo(source.photos[name]), source.masks.get(name)
        outline = checked(load_mask(given, photo.size)) if given else segment_plain(photo)
        axis, elongation = principal_axis(outline.mask)
        coarse = rotations.get(name, 0)
        expected = coarse + (_TURN_TO_LEFT[heading.head] if heading.head else _TURN_IF_UNSTATED)
        offset = (-axis - expected + 90) % 180 - 90
        turn = round((expected + offset + 180) % 360 - 180, 2)
        reason = outline.reason
        if not outline.mask.any():
            turn = coarse
        elif elongation < _LEAST_ELONGATION:
            reason = reason or "no long axis"
        elif abs(offset) > 90 - _CLOSE_CALL and (heading.head or heading.rotations):
            reason = reason or "head or tail unclear"
        photo, mask = _turn_both(photo, outline.mask, turn, background)
        files = {name: encoded(photo, name)}
        if source.masks:
            files[f"{MASKS_FOLDER}/{targets[name]}"] = encoded(mask, targets[name])
        return Made(files, {"turned": turn, "elongation": round(elongation, 2), "reason": reason})

    jobs = {}
    for name, path in source.photos.items():
        masks = source.masks.get(name), bool(source.masks) and targets[name]
        stamp = stamp_of(name, path, *masks, rotations.get(name))
        jobs[name] = PhotoWork(stamp, partial(make, name))
    properties = source.layout.properties
    source.warn_if_published()
    others = [*companions(source.layout, leave_out=properties), _with_vertical_flip(properties)]
    settings = {
        "command": "orient",
        "--head": heading.head,
        "--background": background and list(background),
    }
    with filling(run, source.path, settings) as output:
        done = source.complete(output, jobs, others, "Turning")
        columns = ["turned", "elongation", "reason"]
        ranked = sorted(done, key=lambda name: not done[name]["reason"])
        rows = [[name, *map(done[name].get, columns)] for name in ranked]
        write_csv(output.records / "turns.csv", ["path", *columns], rows)
    if empty := [name for name in done if done[name]["reason"] == "nothing found"]:
        logger.warning("No specimen was found in %s. Give them masks.", listing(empty))
    return Oriented(
        images=len(done),
        doubtful=sum(bool(each["reason"]) for each in done.values()),
        reused=sum(job.stamp in output.reused for job in jobs.values()),
        skipped=output.skipped,
        turns=str(output.records / "turns.csv"),
    )


def _turn_both(
    photo: Image.Image, mask: Mask, turn: float, background: Colour | None
) -> tuple[Image.Image, Image.Image]:
    grey = turned(as_image(mask), turn, 0)
    box = grey.getbbox()
    if background and box:
        # Nothing but the specimen is left, so the frame can close in on it.
        margin = math.ceil(_MARGIN * (box[2] - box[0])) + 2
        size = (box[2] - box[0] + 2 * margin, box[3] - box[1] + 2 * margin)
        corner = (margin - box[0], margin - box[1])
        framed, framed_grey = Image.new("RGB", size, background), Image.new("L", size)
        framed.paste(turned(blanked(photo, mask, background), turn, background), corner)
        framed_grey.paste(grey, corner)
        photo, grey = framed, framed_grey
    else:
        photo = turned(photo, turn, _colour_around(photo, mask))
    return photo, as_image(np.asarray(grey) >= 128)


def _colour_around(photo: Image.Image, mask: Mask) -> Colour:
    """Return the median colour of the edge, where the specimen does not cover it."""
    edge = border_of(np.asarray(photo))[~border_of(mask)]
    if not len(edge):
        return background_colour(photo)
    red, green, blue = np.median(edge, axis=0).round().astype(int).tolist()
    return red, green, blue


def _with_vertical_flip(properties: Path | None) -> PhotoWork:
    """A specimen that lies along the width is its own mirror image from top to bottom."""
    settings: dict[str, object] = {"format_version": 1}
    flip = None
    if properties:
        flip = read_properties(properties).flip
        document = read_yaml(properties, most_bytes=MOST_BYTES)
        given = yaml.BaseLoader("").construct_document(document) if document else {}
        settings = {key: value for key, value in given.items() if key.strip().lower() != "flip"}
    settings["flip"] = flip if flip in ("both", "none") else "vertical"
    text = yaml.safe_dump(settings, sort_keys=False, allow_unicode=True)
    return PhotoWork(stamp_of(text), lambda: Made({"dataset.yaml": text.encode()}))
