"""3 x 3 convolution with a quarter of the multiplications: Winograd's F(4 x 4, 3 x 3).

A CPU without bf16 spends nearly all of a step multiplying, and torch has no such kernel for it.
Each 6 x 6 tile of the image and each filter is taken as a polynomial and evaluated at 36 points.
There the convolution is one matrix product a point, and interpolation gives 4 x 4 outputs.
"""

from typing import Any, NamedTuple

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_STRIDE, _TILE = 4, 6
_POINTS = (0.0, 1.0, -1.0, 0.5, -2.0)  # and infinity; these round less than the usual 2 and -2

Floats = NDArray[np.float32]


def _evaluation(terms: int) -> Floats:
    """Return the matrix that evaluates a polynomial at the points, padded to 6 x 6."""
    matrix = np.vstack([np.vander(_POINTS, _TILE, increasing=True), np.eye(_TILE)[terms - 1]])
    matrix[:, terms:] = 0
    return matrix.astype(np.float32)


class _Tiling(NamedTuple):
    matrix: Floats
    size: int
    border: int


_INPUT = _Tiling(
    np.linalg.inv(_evaluation(_TILE).astype(float)).T.astype(np.float32, "C"), _TILE, 1
)
_FILTER = _Tiling(_evaluation(3), 3, 0)
_OUTPUT = _Tiling(_evaluation(_STRIDE), _STRIDE, 0)


@numba.njit(fastmath=True, inline="always")
def _mix(weights: Floats, rows: Floats, out: Floats) -> None:
    a, b, c, d, e, f = weights[0], weights[1], weights[2], weights[3], weights[4], weights[5]
    for i in range(len(out)):
        first = a * rows[0, i] + b * rows[1, i] + c * rows[2, i]
        out[i] = first + d * rows[3, i] + e * rows[4, i] + f * rows[5, i]


@numba.njit(fastmath=True, parallel=True, cache=True)
def _spread(pixels: Floats, matrix: Floats, size: int, border: int, points: Floats) -> None:
    count, height, width, channels = pixels.shape
    for image in numba.prange(count):
        patch = np.zeros((_TILE, _TILE, channels), np.float32)
        half = np.empty((_TILE, channels), np.float32)
        flat_patch, flat_half = patch.reshape(_TILE, -1), half.reshape(-1)
        tile = np.int64(image) * (points.shape[1] // count)
        for top in range(-border, height - border, _STRIDE):
            for left in range(-border, width - border, _STRIDE):
                for y in range(size):
                    for x in range(size):
                        target = patch[y, x]
                        if 0 <= top + y < height and 0 <= left + x < width:
                            source = pixels[image, top + y, left + x]
                            for channel in range(channels):
                                target[channel] = source[channel]
                        else:
                            target[:] = 0
                for y in range(_TILE):
                    _mix(matrix[y], flat_patch, flat_half)
                    for x in range(_TILE):
                        _mix(matrix[x], half, points[y * _TILE + x, tile])
                tile += 1


@numba.njit(fastmath=True, parallel=True, cache=True)
def _collect(points: Floats, matrix: Floats, size: int, border: int, pixels: Floats) -> None:
    count, height, width, channels = pixels.shape
    for image in numba.prange(count):
        patch = np.empty((_TILE**2, channels), np.float32)
        half = np.empty((_TILE, channels), np.float32)
        pixel = np.empty(channels, np.float32)
        flat_patch, flat_half = patch.reshape(_TILE, -1), half.reshape(-1)
        tile = np.int64(image) * (points.shape[1] // count)
        pixels[image].reshape(-1)[:] = 0
        for top in range(-border, height - border, _STRIDE):
            for left in range(-border, width - border, _STRIDE):
                for point in range(_TILE**2):
                    source, target = points[point, tile], patch[point]
                    for channel in range(channels):
                        target[channel] = source[channel]
                for y in range(max(0, -top), min(size, height - top)):
                    _mix(matrix[y], flat_patch, flat_half)
                    for x in range(max(0, -left), min(size, width - left)):
                        _mix(matrix[x], half, pixel)
                        target = pixels[image, top + y, left + x]
                        for channel in range(channels):
                            target[channel] += pixel[channel]
                tile += 1


def _tile_count(images: Tensor) -> int:
    count, _, height, width = images.shape
    return count * -(-height // _STRIDE) * -(-width // _STRIDE)


def _to_points(images: Tensor, tiling: _Tiling) -> Tensor:
    """Return points x tiles x channels."""
    points = images.new_empty(_TILE**2, _tile_count(images), images.shape[1])
    _spread(images.detach().permute(0, 2, 3, 1).contiguous().numpy(), *tiling, points.numpy())
    return points


def _from_points(points: Tensor, tiling: _Tiling, shape: tuple[int, ...]) -> Tensor:
    """The transpose of `_to_points`: where tiles overlap, they add up."""
    images = torch.empty(shape, memory_format=torch.channels_last)
    pixels = images.permute(0, 2, 3, 1).numpy()
    _collect(points.numpy(), tiling.matrix.T.copy(), tiling.size, tiling.border, pixels)
    return images


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, images: Tensor, weight: Tensor) -> Tensor:
        tiles, filters = _to_points(images, _INPUT), _to_points(weight, _FILTER)
        context.save_for_backward(tiles, filters)
        context.shapes = images.shape, weight.shape
        return _from_points(
            tiles @ filters.mT, _OUTPUT, (len(images), len(weight), *images.shape[2:])
        )

    @staticmethod
    def backward(context: Any, slopes: Tensor) -> tuple[Tensor, Tensor]:
        tiles, filters = context.saved_tensors
        products = _to_points(slopes, _OUTPUT)
        return (
            _from_points(products @ filters, _INPUT, context.shapes[0]),
            _from_points(products.mT @ tiles, _FILTER, context.shapes[1]),
        )


def winograd_convolution(images: Tensor, weight: Tensor) -> Tensor:
    """Return conv2d(images, weight, padding=1) for float32 on the CPU and a 3 x 3 weight."""
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
    torch.set_num_threads(threads)  # numba resets it when it starts its threads
    return _Convolution.apply(images, weight)
