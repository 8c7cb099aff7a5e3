"""Convolutions in numpy, one tap at a time over an explicitly padded image."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from clgen.ir.layout import Array, Shape
from clgen.kernels.conv.geometry import Geometry


class Convolution:
    """Arrays are turned to [group, ..., channel], so that each tap is one matrix product for each group."""

    def __init__(self, geometry: Geometry, image: Shape, weight: Shape, response: Shape) -> None:
        self._geometry, self._image, self._weight, self._response = geometry, image, weight, response
        self._groups, self._channels = geometry.groups, weight[1]
        self._filters = weight[0] // geometry.groups
        self._positions = int(np.prod((response[0], *response[2:])))

    def forward(self, weight: Array, image: Array) -> Array:
        padded, total = self._padded(image), np.zeros((self._groups, self._positions, self._filters), image.dtype)
        for tap, met in self._taps():
            total += self._rows(padded[met]) @ self._matrices(weight[tap]).swapaxes(1, 2)
        return self._ungrouped(total.reshape(self._groups, self._response[0], *self._response[2:], self._filters))

    def data(self, weight: Array, response: Array) -> Array:
        padded, rows = self._padded(np.zeros(self._image, response.dtype)), self._rows(self._grouped(response))
        for tap, met in self._taps():
            padded[met] += (rows @ self._matrices(weight[tap])).reshape(padded[met].shape)
        return self._ungrouped(padded[self._unpadded()])

    def weight(self, response: Array, image: Array) -> Array:
        padded, rows = self._padded(image), self._rows(self._grouped(response))
        total = np.zeros(self._weight, image.dtype)
        for tap, met in self._taps():
            total[tap] = (rows.swapaxes(1, 2) @ self._rows(padded[met])).reshape(self._weight[:2])
        return total

    def _taps(self) -> Iterator[tuple[tuple[Any, ...], tuple[slice, ...]]]:
        """Each tap's part of the weight, and the part of the padded image that it meets."""
        for tap in np.ndindex(self._weight[2:]):
            rows = zip(tap, self._geometry.dilation, self._geometry.stride, self._response[2:], strict=True)
            met = (slice(at * dilation, at * dilation + size * stride, stride) for at, dilation, stride, size in rows)
            yield (slice(None), slice(None), *tap), (slice(None), slice(None), *met)

    def _unpadded(self) -> tuple[slice, ...]:
        rows = zip(self._geometry.padding, self._image[2:], strict=True)
        return slice(None), slice(None), *(slice(padding, padding + size) for padding, size in rows)

    def _padded(self, image: Array) -> Array:
        geometry = self._geometry
        rows = zip(self._image[2:], geometry.padding, strict=True)
        reached = zip(self._response[2:], geometry.stride, self._weight[2:], geometry.dilation, strict=True)
        sizes = (
            max(size + padding, (positions - 1) * stride + (taps - 1) * dilation + 1)
            for (size, padding), (positions, stride, taps, dilation) in zip(rows, reached, strict=True)
        )
        padded = np.zeros((self._groups, self._image[0], *sizes, self._channels), image.dtype)
        padded[self._unpadded()] = self._grouped(image)
        return padded

    def _grouped(self, array: Array) -> Array:
        samples, channels, *sizes = array.shape
        return np.moveaxis(array.reshape(samples, self._groups, channels // self._groups, *sizes), (1, 2), (0, -1))

    def _ungrouped(self, array: Array) -> Array:
        groups, samples, *sizes, channels = array.shape
        return np.moveaxis(array, (0, -1), (1, 2)).reshape(samples, groups * channels, *sizes)

    def _rows(self, grouped: Array) -> Array:
        return np.ascontiguousarray(grouped).reshape(self._groups, self._positions, grouped.shape[-1])

    def _matrices(self, tap_weights: Array) -> Array:
        return np.ascontiguousarray(tap_weights).reshape(self._groups, self._filters, self._channels)
