"""Finding a specimen on a plain background, with no training.

The background is a smooth surface of colour, fitted from the photo's edge inwards. Pixels that
match it are surely background. Those that differ more than a shadow could are surely specimen.
A watershed shares out the rest along the sharpest edge, which a shadow's soft rim is not.
"""

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage
from skimage.filters import threshold_otsu
from skimage.segmentation import watershed

from rovebench.data.masks import Mask
from rovebench.data.preparation.outlines import Outline, outline_of

Values = NDArray[np.floating]

_WORKING_SIDE = 512
_FITTED_SIDE = 48
_DEEPEST_SHADOW = 0.5  # the share of the light that a shadow may take
_LEAST_NOISE = (2.5, 1.2)  # in brightness and in tint, of 255
_MATCHES, _DIFFERS = 3.0, 5.0  # in units of the background's noise


def segment_plain(photo: Image.Image) -> Outline:
    small = photo.copy() if max(photo.size) > _WORKING_SIDE else photo
    small.thumbnail((_WORKING_SIDE, _WORKING_SIDE))
    pixels = ndimage.gaussian_filter(np.asarray(small, dtype=np.float32), (0.7, 0.7, 0))
    background, sampled = _fit_background(pixels)

    level = np.linalg.norm(background + 10, axis=2)  # even black then has a direction
    direction = (background + 10) / level[..., None]
    difference = pixels - background
    brighter = np.einsum("ijk,ijk->ij", difference, direction)
    lighting = brighter[..., None] * direction
    tint = np.linalg.norm(difference - lighting, axis=2)
    light_noise = max(_LEAST_NOISE[0], 1.48 * np.median(np.abs(brighter[sampled])))
    tint = tint / max(_LEAST_NOISE[1], np.median(tint[sampled]))
    distance = np.hypot(brighter / light_noise, tint)
    beyond_shadow = np.maximum(np.maximum(brighter, -brighter - _DEEPEST_SHADOW * level), 0)
    # A shadow is never quite neutral, and the deeper it is, the less so.
    own_tint = tint / (1 + 2 * np.maximum(-brighter / level, 0))
    evidence = np.hypot(beyond_shadow / light_noise, own_tint)

    distinct = distance > max(_DIFFERS, threshold_otsu(distance))
    specimen = evidence > _DIFFERS
    if (specimen & distinct).sum() < 0.4 * distinct.sum():
        specimen |= distinct  # a grey specimen, which colour cannot tell from a shadow
    else:  # JPEG smears a specimen's colour into its shadow
        specimen &= evidence > 0.6 * ndimage.maximum_filter(evidence, 11)
    # Stay off the blurred rim of an edge, but on the ridge of a thin leg.
    specimen &= distance > 0.7 * ndimage.maximum_filter(distance, 5)
    specimen &= distance > 0.2 * np.median(distance[distinct]) if distinct.any() else False
    plain = distance < _MATCHES

    edges = _edges(difference - 0.7 * lighting)  # a shadow's edge is one of lighting alone
    found = watershed(edges, np.where(specimen, 2, _large_patches(plain))) == 2
    found = _with_markings_filled(found, distance)

    soft = ndimage.gaussian_filter(found.astype(np.float32), 0.5)
    unsure = _unsureness(found, distance > _DIFFERS, distinct, pixels)
    return outline_of(soft, photo.size, unsure=unsure)


def _fit_background(pixels: Values) -> tuple[Values, Mask]:
    """Return the background's colour at every pixel, and the pixels that it was fitted to."""
    height, width = pixels.shape[:2]
    y, x = np.meshgrid(
        *(np.linspace(-1, 1, side, dtype=np.float32) for side in (height, width)), indexing="ij"
    )
    terms = np.stack([np.ones_like(x), x, y, x * y, x * x, y * y], axis=2)
    rows, columns = (np.linspace(0, side - 1, _FITTED_SIDE).astype(int) for side in (height, width))
    grid = np.ix_(rows, columns)
    colours, places = pixels[grid].reshape(-1, 3), terms[grid].reshape(-1, 6)
    rim = np.abs(places[:, 1:3]).max(axis=1) > 0.9

    misfit = np.linalg.norm(colours - np.median(colours[rim], axis=0), axis=1)
    used = rim
    # First a slope through the rim, then a curved surface through all that matches it.
    for count, allowed in [(3, rim)] * 3 + [(6, np.ones_like(rim))] * 3:
        used = allowed & (misfit <= max(4, 2.5 * np.median(misfit[rim])))
        weights = np.linalg.lstsq(places[used, :count], colours[used])[0]
        misfit = np.linalg.norm(colours - places[:, :count] @ weights, axis=1)
    sampled = np.zeros((height, width), dtype=bool)
    sampled[grid] = used.reshape(_FITTED_SIDE, _FITTED_SIDE)
    return np.clip(terms @ weights, 0, 255), sampled


def _edges(pixels: Values) -> Values:
    slopes = [ndimage.sobel(pixels[..., channel], axis) for channel in range(3) for axis in (0, 1)]
    return np.linalg.norm(slopes, axis=0)


def _large_patches(plain: Mask) -> Mask:
    """Drop the specks on a specimen that happen to have the background's colour."""
    patches, _ = ndimage.label(plain)
    return plain & (np.bincount(patches.ravel()) > plain.size / 2000)[patches]


def _with_markings_filled(found: Mask, distance: Values) -> Mask:
    """Fill holes, except those in which the background shows, as between crossed legs."""
    holes, count = ndimage.label(ndimage.binary_fill_holes(found) & ~found)
    sizes = np.bincount(holes.ravel(), minlength=count + 1)
    matching = np.bincount(holes.ravel(), (distance < _MATCHES).ravel(), minlength=count + 1)
    shows_through = (matching > 0.6 * sizes) & (sizes > found.sum() / 200)
    return found | ((holes > 0) & ~shows_through[holes])


def _unsureness(found: Mask, differing: Mask, distinct: Mask, pixels: Values) -> float:
    """Grow with the share of the outline on no edge, and with what is left out unexplained."""
    rim = found & ~ndimage.binary_erosion(found, border_value=1)
    if not rim.any() or found.all():
        return 1.0
    edges = _edges(ndimage.uniform_filter(pixels, (5, 5, 1)))  # blind to the weave of a cloth
    on_no_edge = ndimage.maximum_filter(edges, 3)[rim] < 3 * np.median(edges[~found])
    left_out = ((distinct & ~found).sum() + 0.3 * (differing & ~found).sum()) / found.sum()
    return float(max(on_no_edge.mean(), left_out))
