"""From a method's verdict on each pixel to one specimen's mask, and how far to trust it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from rovebench.data.masks import Mask

DOUBTFUL = 0.3  # from here on, a mask is worth a look
_GAP = 0.02  # of the longer side: a piece this close is a leg or a feeler of the specimen
_CHECKED_SIDE = 512


@dataclass(frozen=True)
class Outline:
    mask: Mask
    doubt: float  # from 0 to 1; it ranks masks, and is no probability
    reason: str


Segmenter = Callable[[Image.Image], Outline]


def outline_of(soft: NDArray[np.floating], size: tuple[int, int], *, unsure: float) -> Outline:
    """Keep the central specimen of a map from 0 to 1, and enlarge its mask to `size`.

    `unsure` is the method's own doubt, from 0 to 1.
    """
    found = soft > 0.5
    kept = _central_specimen(found)
    soft = np.where(found & ~kept, 0, soft)
    grey = Image.fromarray(np.rint(255 * soft).astype(np.uint8))
    mask = np.asarray(grey.resize(size, Image.Resampling.BILINEAR)) >= 128
    others = (found & ~kept).sum() / max(1, kept.sum())
    doubts = {"unclear outline": unsure, "other objects": others, **_doubts_of_shape(kept)}
    return _with_worst(mask, doubts)


def checked(mask: Mask) -> Outline:
    """Judge a given mask by its shape alone."""
    step = max(1, max(mask.shape) // _CHECKED_SIDE)
    return _with_worst(mask, _doubts_of_shape(mask[::step, ::step]))


def border_of(image: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])


def _with_worst(mask: Mask, doubts: dict[str, float]) -> Outline:
    reason = max(doubts, key=doubts.__getitem__)
    doubt = round(min(1.0, float(doubts[reason])), 3)
    return Outline(mask, doubt, reason if doubt >= DOUBTFUL else "")


def _doubts_of_shape(mask: Mask) -> dict[str, float]:
    if not mask.any():
        return {"nothing found": np.inf}
    return {"very small": 1 - mask.mean() / 0.03, "runs off the edge": 4 * border_of(mask).mean()}


def _central_specimen(found: Mask) -> Mask:
    pieces, count = ndimage.label(found, np.ones((3, 3)))
    if count < 2:
        return found
    down, across = (np.hanning(side + 2)[1:-1] for side in found.shape)
    weights = np.bincount(pieces.ravel(), (np.outer(down, across) * found).ravel())
    main = pieces == weights.argmax()
    near = ndimage.distance_transform_edt(~main) <= _GAP * max(found.shape)
    joined = np.setdiff1d(pieces[near], [0, *border_of(pieces)])
    return main | np.isin(pieces, joined)
