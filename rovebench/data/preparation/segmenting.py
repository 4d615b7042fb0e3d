"""Giving every photo a mask."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Protocol

from rovebench.data.images import load_photo
from rovebench.data.masks import MASKS_FOLDER, load_mask, mask_names
from rovebench.data.preparation.folder_record import filling
from rovebench.data.preparation.outlines import Segmenter, checked
from rovebench.data.preparation.output import (
    Made,
    Output,
    PhotoWork,
    Run,
    digest_of,
    stamp_of,
    written_in,
)
from rovebench.data.preparation.pixels import Colour, as_image, blanked, encoded
from rovebench.data.preparation.plain import segment_plain
from rovebench.data.preparation.review import Reviewed, read_accepted, write_review
from rovebench.data.preparation.sources import Source, companions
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
    accepted -= set(source.outdated)
    if lacking := sorted(accepted - source.masks.keys()):
        raise InputError(
            f"{table} accepts masks that are not there, for {listing(lacking, 5)}. Give their "
            "folder with --masks."
        )
    if unused := [name for name in source.corrected if name not in accepted]:
        logger.warning(
            "The corrected masks of %s are not used, as %s does not accept them.",
            *(listing(unused, 5), table),
        )
    return replace(source, masks={name: source.masks[name] for name in sorted(accepted)})


def segment_photos(
    source: Source, run: Run, method: Method, *, background: Colour | None = None
) -> Segmented:
    """Copy the photos with their masks, making those that are missing."""
    if background:
        source = source.renamed(source.saved_names())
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
    if background:
        source.warn_if_published()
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
                copy = path.read_bytes() if name.endswith(path.suffix) else encoded(photo, name)
            notes = {"doubt": outline.doubt, "reason": outline.reason, "photo": digest_of(path)}
            return Made({name: copy, targets[name]: mask}, notes)

        jobs = {
            name: PhotoWork(
                stamp_of(name, targets[name], path, source.masks.get(name)), partial(make, name)
            )
            for name, path in source.photos.items()
        }
        others = companions(source.layout)
        done = source.complete(output, jobs, others, "Segmenting", threads=method.threads)
        written = written_in(run.out)

        def reviewed(name: str) -> Reviewed:
            photo, mask = source.photos[name], run.out / targets[name]
            origin = "given" if name in source.masks else method.name
            doubt, reason = done[name]["doubt"], done[name]["reason"]
            if digest_of(mask) != written[mask].digest:
                outline = checked(load_mask(mask, load_photo(photo).size))
                origin, doubt, reason = "corrected", outline.doubt, outline.reason
            return Reviewed(name, photo, mask, origin, doubt, reason, jobs[name].stamp)

        masks = list(map(reviewed, done))
        sheets = write_review(output.records, masks, run.on_progress)
    if background and (empty := [each.name for each in masks if each.reason == "nothing found"]):
        logger.warning("These have an empty mask, and keep their background: %s.", listing(empty))
    return Segmented(
        images=len(masks),
        given=sum(each.name in source.masks for each in masks),
        doubtful=sum(bool(each.reason) for each in masks),
        reused=sum(each.stamp in output.reused for each in masks),
        skipped=output.skipped,
        review=str(output.records / "review.csv"),
        sheets=list(map(str, sheets)),
    )
