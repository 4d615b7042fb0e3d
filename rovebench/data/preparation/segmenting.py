"""Giving every photo a mask."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Protocol

from rovebench.data.images import load_photo
from rovebench.data.masks import MASKS_FOLDER, load_mask, mask_names
from rovebench.data.preparation.claims import filling
from rovebench.data.preparation.outlines import Segmenter, checked
from rovebench.data.preparation.output import Job, Made, Output, Run, stamp_of
from rovebench.data.preparation.pixels import Colour, as_image, blanked, encoded
from rovebench.data.preparation.plain import segment_plain
from rovebench.data.preparation.review import Reviewed, read_accepted, write_review
from rovebench.data.preparation.sources import Source
from rovebench.errors import InputError, listing

logger = logging.getLogger(__name__)


class Method(Protocol):
    name: str
    threads: int

    def settings(self) -> Mapping[str, object]:
        """Return all that its masks depend on, besides the photo."""

    def start(self, output: Output) -> Segmenter: ...


class PlainMethod:
    name, threads = "plain", 8

    def settings(self) -> Mapping[str, object]:
        return {}

    def start(self, output: Output) -> Segmenter:
        return segment_plain


@dataclass(frozen=True)
class Segmented:
    images: int
    given: int
    doubtful: int
    reused: int
    skipped: list[str]
    review: str
    sheets: list[str]


def only_accepted(source: Source, table: Path) -> Source:
    """Forget the masks that the table does not accept."""
    accepted = read_accepted(table, source.photos)
    if not accepted:
        raise InputError(f"{table} accepts no mask. Write yes in its column 'accepted'.")
    if lacking := sorted(accepted - source.masks.keys()):
        raise InputError(
            f"{table} accepts masks that are not there, for {listing(lacking, 5)}. Give their "
            "folder with --masks."
        )
    return replace(source, masks={name: source.masks[name] for name in sorted(accepted)})


def segment_photos(
    source: Source, run: Run, method: Method, *, background: Colour | None = None
) -> Segmented:
    """Copy the photos with their masks, making those that are missing."""
    targets = {
        name: f"{MASKS_FOLDER}/{target.removesuffix('.png')}"
        + (source.masks[name].suffix if name in source.masks else ".png")
        for name, target in mask_names(source.photos).items()
    }
    settings = {
        "command": "segment",
        "method": method.name,
        **method.settings(),
        "--background": background and list(background),
    }
    with filling(run, source.path, settings) as output:
        segmenter = method.start(output)

        def make(name: str) -> Made:
            path, given = source.photos[name], source.masks.get(name)
            photo = load_photo(path)
            outline = checked(load_mask(given, photo.size)) if given else segmenter(photo)
            mask = given.read_bytes() if given else encoded(as_image(outline.mask), targets[name])
            if background and outline.mask.any():
                copy = encoded(blanked(photo, outline.mask, background), name)
            else:
                copy = path.read_bytes()
            notes = {"doubt": outline.doubt, "reason": outline.reason}
            return Made({name: copy, targets[name]: mask}, notes)

        jobs = {
            name: Job(
                stamp_of(name, targets[name], path, source.masks.get(name)), partial(make, name)
            )
            for name, path in source.photos.items()
        }
        everything = [*jobs.values(), *source.companions()]
        notes = output.complete(everything, "Segmenting", threads=method.threads)
        masks = [
            Reviewed(
                name,
                source.photos[name],
                run.out / targets[name],
                "given" if name in source.masks else method.name,
                stamp=job.stamp,
                **notes[job.stamp],
            )
            for name, job in jobs.items()
            if job.stamp in notes
        ]
        sheets = write_review(output.records, masks, run.on_progress)
    if background and (empty := [each.name for each in masks if each.reason == "nothing found"]):
        logger.warning("These have an empty mask, and keep their background: %s.", listing(empty))
    return Segmented(
        images=len(masks),
        given=sum(each.method == "given" for each in masks),
        doubtful=sum(bool(each.reason) for each in masks),
        reused=sum(each.stamp in output.reused for each in masks),
        skipped=output.skipped,
        review=str(output.records / "review.csv"),
        sheets=list(map(str, sheets)),
    )
