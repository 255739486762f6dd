"""Resizing, resampling and rearranging the last two axes."""

from typing import Any

import numpy as np

from .._program import Array
from .registry import Either, Undefined, along, computes, selects

_SPREAD = "whether a NaN or an infinity with no weight reaches its neighbour"


@selects
def crop(x: Array, crop_height: Array, crop_width: Array) -> Array:
    (top, bottom), (left, right) = crop_height, crop_width
    return x[..., top : x.shape[-2] - bottom, left : x.shape[-1] - right]


@selects
def pixel_shuffle(x: Array, upscale_factor: Array) -> Array:
    (n, c, h, w), f = x.shape, int(upscale_factor)
    blocks = x.reshape(n, c // f**2, f, f, h, w)
    return blocks.transpose(0, 1, 4, 2, 5, 3).reshape(n, c // f**2, h * f, w * f)


@selects
def pixel_unshuffle(x: Array, downscale_factor: Array) -> Array:
    (n, c, h, w), f = x.shape, int(downscale_factor)
    blocks = x.reshape(n, c, h // f, f, w // f, f)
    return blocks.transpose(0, 1, 3, 5, 2, 4).reshape(n, c * f**2, h // f, w // f)


def _scaled(size: int, factor: Any) -> int:
    # As in MIL's type inference, the product is rounded to the factor's type first.
    return int(np.floor(factor * np.asarray(size, np.asarray(factor).dtype)))


@selects
def upsample_nearest_neighbor(
    x: Array, scale_factor_height: Any = 1, scale_factor_width: Any = 1
) -> Either:
    by_sizes = by_factor = x
    for axis, factor in ((-2, scale_factor_height), (-1, scale_factor_width)):
        size = x.shape[axis]
        places = np.arange(_scaled(size, factor))
        by_sizes = np.take(by_sizes, places * size // len(places), axis)
        by_factor = np.take(by_factor, (places / factor).astype(int), axis, mode="clip")
    return Either(by_sizes, by_factor, "the nearest pixel under a fractional scale")


def _blend(low: Array, high: Array, share: Array, strict: bool) -> Any:
    blended = low * (1 - share) + high * share
    return blended if strict else np.where(share == 0, low, blended)


@selects
def upsample_bilinear(
    x: Array,
    scale_factor_height: Any = 1,
    scale_factor_width: Any = 1,
    align_corners: Any = True,
    half_pixel_centers: Any = None,
) -> Either:
    half_pixel = not align_corners if half_pixel_centers is None else half_pixel_centers

    def resized(strict: bool) -> Array:
        image = x.astype(np.float64)
        for axis, factor in ((-2, scale_factor_height), (-1, scale_factor_width)):
            size = x.shape[axis]
            count = _scaled(size, factor)
            if align_corners:
                points = np.arange(count) * (size - 1) / max(count - 1, 1)
            else:
                offset = 0.5 if half_pixel else 0
                points = np.clip((np.arange(count) + offset) * size / count - offset, 0, size - 1)
            below = points.astype(int)
            low, high = (np.take(image, below + step, axis, mode="clip") for step in (0, 1))
            image = _blend(low, high, along(points - below, axis, x.ndim), strict)
        return image

    return Either(resized(True), resized(False), _SPREAD)


def _in_pixels(coordinates: Array, size: int, mode: str, align_corners: Any) -> Any:
    if mode == "unnormalized":
        return coordinates
    fraction = (coordinates + 1) / 2 if mode == "normalized_minus_one_to_one" else coordinates
    return fraction * (size - 1) if align_corners else fraction * size - 0.5


def _folded(index: Array, size: int, padding_mode: str) -> Array:
    """The pixel that the padding repeats at each index."""
    if padding_mode == "reflection":
        period = max(2 * size - 2, 1)
        index = np.minimum(index % period, -index % period)
    elif padding_mode == "symmetric":
        index = np.minimum(index % (2 * size), (-index - 1) % (2 * size))
    return np.asarray(np.clip(index, 0, size - 1)).astype(int)


@computes
def resample(
    x: Array,
    coordinates: Array,
    sampling_mode: str,
    padding_mode: str,
    padding_value: Array,
    coordinates_mode: str,
    align_corners: Any,
) -> Either:
    if not np.isfinite(coordinates).all():
        raise Undefined("a sample at a coordinate that is not finite")
    height, width = x.shape[2:]
    columns = _in_pixels(coordinates[..., 0], width, coordinates_mode, align_corners)
    rows = _in_pixels(coordinates[..., 1], height, coordinates_mode, align_corners)

    def pixels(row: Array, column: Array) -> Array:
        row_in, column_in = _folded(row, height, padding_mode), _folded(column, width, padding_mode)
        found = np.moveaxis(x[along(np.arange(len(x)), 0, 3), :, row_in, column_in], -1, 1)
        if padding_mode != "constant":
            return found
        return np.where(((row == row_in) & (column == column_in))[:, None], found, padding_value)

    if sampling_mode == "nearest":
        up = pixels(np.floor(rows + 0.5), np.floor(columns + 0.5))
        down = pixels(np.ceil(rows - 0.5), np.ceil(columns - 0.5))
        return Either(up, down, "the nearest pixel to a point midway between two")

    def bilinear(strict: bool) -> Any:
        top, left = np.floor(rows), np.floor(columns)
        upper, lower = (
            _blend(pixels(row, left), pixels(row, left + 1), (columns - left)[:, None], strict)
            for row in (top, top + 1)
        )
        return _blend(upper, lower, (rows - top)[:, None], strict)

    return Either(bilinear(True), bilinear(False), _SPREAD)


@computes
def affine(
    x: Array, transform_matrix: Array, output_height: Any, output_width: Any, **sampling: Any
) -> Either:
    across, down = (np.linspace(-1, 1, int(size)) for size in (output_width, output_height))
    grid = np.stack(np.broadcast_arrays(across, down[:, None], 1), axis=-1)
    matrices = np.broadcast_to(transform_matrix, (len(x), 6)).reshape(-1, 2, 3)
    return resample(x, np.einsum("hwk,bjk->bhwj", grid, matrices), **sampling)
