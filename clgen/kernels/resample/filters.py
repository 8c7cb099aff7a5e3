"""The weights of interpolation, in numpy."""

import math

import numpy as np

from clgen.ir.dtypes import DType
from clgen.ir.layout import Array
from clgen.kernels.resample.separable import Line

# How many pixels a filter reaches to either side.
RADII = {"nearest": 0, "nearest_exact": 0, "linear": 1, "cubic": 2, "lanczos": 3}
_MOST_FRACTION_BITS = 22


def support(name: str, line: Line, antialias: bool) -> float:
    """An antialiasing filter widens as the image shrinks."""
    return RADII[name] * (max(line.scale, 1) if antialias else 1)


def tap_count(name: str, line: Line, antialias: bool) -> int:
    """No sample reads more pixels than this."""
    return min(2 * math.ceil(support(name, line, True)) + 1, line.size) if antialias else max(2 * RADII[name], 1)


def taps(name: str, line: Line, align_corners: bool, antialias: bool, real: DType) -> tuple[Array, Array]:
    """The pixels that each sample reads, and their weights. Coordinates are rounded to `real`, as a kernel's are."""
    samples, radius = np.arange(line.count)[:, None], RADII[name]
    steps = np.arange(tap_count(name, line, antialias))

    def rounded(values: Array) -> Array:
        return values.astype(real.numpy).astype(np.float64)

    if not radius:
        pixels = np.floor(rounded((samples + 0.5 * (name == "nearest_exact")) * line.scale))
        return np.minimum(pixels, line.size - 1).astype(np.int64), np.ones(pixels.shape)
    if antialias:
        centre, reach = rounded((samples + 0.5) * line.scale), support(name, line, True)
        pixels = np.clip(np.floor(centre - reach + 0.5), 0, line.size) + steps
        inside = pixels < np.minimum(np.floor(centre + reach + 0.5), line.size)
        weights = np.where(inside, response(name, (pixels - centre + 0.5) * (1 / max(line.scale, 1)), -0.5), 0)
        totals = weights.sum(1, keepdims=True)
        weights /= np.where(totals == 0, 1, totals)
    else:
        centre = rounded(samples * line.scale if align_corners else (samples + 0.5) * line.scale - 0.5)
        centre = np.clip(centre, 0 if name == "linear" else -1, line.size)
        pixels = np.minimum(np.floor(centre), line.size - 1) + steps + 1 - radius
        weights = response(name, pixels - centre, -0.75)
    return np.clip(pixels, 0, line.size - 1).astype(np.int64), weights


def response(name: str, distance: Array, sharpness: float) -> Array:
    """A filter's value. `sharpness` is the cubic's slope at a distance of one."""
    x = np.abs(distance)
    if name == "linear":
        return np.maximum(1 - x, 0)
    if name == "lanczos":
        return np.where(x < 3, np.sinc(x) * np.sinc(x / 3), 0)
    near, far = ((sharpness + 2) * x - (sharpness + 3)) * x * x + 1, sharpness * (x - 1) * (x - 2) ** 2
    return np.where(x < 1, near, np.where(x < 2, far, 0))


def fixed_point(pixels: Array, weights: Array) -> tuple[Array, int]:
    """Weights for bytes, as 16-bit integers with one for each distinct pixel, and their number of fraction bits."""
    weights, largest = weights.copy(), weights[:, 0].max()
    for tap in range(1, pixels.shape[1]):
        repeats = pixels[:, tap] == pixels[:, tap - 1]
        weights[repeats, tap] += weights[repeats, tap - 1]
        weights[repeats, tap - 1] = 0
        largest = max(largest, weights[:, tap].max())
    bits = next((bits for bits in range(_MOST_FRACTION_BITS) if 0.5 + largest * 2 ** (bits + 1) >= 2**15), None)
    bits = _MOST_FRACTION_BITS if bits is None else bits
    return np.trunc(weights * 2**bits + np.copysign(0.5, weights)).astype(np.int64), bits
