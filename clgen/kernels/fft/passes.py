"""The launches of a transform: Stockham passes, and Bluestein's convolution around them for other lengths."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.layout import Operand, axes_of, ceil_div, merge_axes, next_power_of_two
from clgen.ir.plan import Launch, Plan
from clgen.kernels.builder import KernelBuilder, Walk
from clgen.kernels.fft.butterflies import butterfly
from clgen.kernels.fft.factors import RADIX_BITS, UNROLLED_RADICES, fixed_radices, pass_lengths, radices
from clgen.kernels.space import Settings

_MOST_ROWS = 128
_PADDING = 32  # points of a tile beyond its capacity, for the gaps between rows
_GAP_DISTANCE = 16  # points between the gaps within a row of fixed length


def local_bytes(capacity: int, dtype: DType) -> int:
    """Two tiles, half a table of roots, and three indices for each row."""
    return (2 * (_spread(capacity) + _PADDING) + _spread(capacity // 2) + 1) * dtype.itemsize + 3 * 8 * _MOST_ROWS


def _spread(points: int) -> int:
    return points + points // _GAP_DISTANCE


@dataclass(frozen=True)
class Signals:
    """Signals along the last dimension of the buffer in `slot`. `is_half` marks the lower half of a spectrum."""

    slot: int
    operand: Operand
    is_half: bool = False

    @property
    def dtype(self) -> DType:
        return self.operand.dtype

    @property
    def count(self) -> int:
        return math.prod(self.operand.shape[:-1])

    @property
    def is_interleaved(self) -> bool:
        """Whether neighbouring signals lie closer together than a signal's neighbouring points."""
        *batch, (_, step) = zip(self.operand.shape, self.operand.strides, strict=True)
        return any(size > 1 and 0 < stride < step for size, stride in batch)


class Passes:
    """Collects the launches and the scratch buffers of one plan, whose first two slots are its input and output."""

    def __init__(self, dtype: DType, device: DeviceInfo, settings: Settings) -> None:
        self._dtype, self._device, self._is_fixed = dtype, device, settings["lengths"] == "fixed"
        self._group_size, self._capacity = int(settings["group_size"]), int(settings["capacity"])
        self._launches: list[Launch] = []
        self._scratch_bytes: list[int] = []

    def plan(self) -> Plan:
        return Plan(tuple(self._launches), tuple(self._scratch_bytes))

    def transform(self, source: Signals, target: Signals, length: int, inverse: bool, scale: float) -> None:
        if radices(length) is None:
            self._convolve(source, target, length, inverse, scale)
            return
        if self._is_paired(source, target, length):
            self._pass(source, target, length, inverse, scale, length // 2, 1, is_paired=True)
            return
        *early, last = pass_lengths(length, self._capacity)
        spares = [self._scratch((*target.operand.shape[:-1], length)) for _ in early[:2]]
        done = 1
        for index, points in enumerate(early):
            self._pass(source, spares[index % 2], length, inverse, 1, points, done)
            source, done = spares[index % 2], done * points
        self._pass(source, target, length, inverse, scale, last, done)

    def _is_paired(self, source: Signals, target: Signals, length: int) -> bool:
        """Whether a real signal's neighbouring points make one complex point, in a single pass of half the length."""
        to_half = source.dtype.kind != "complex" and target.operand.shape[-1] <= length // 2 + 1
        return (to_half or source.is_half) and length % 2 == 0 and 4 <= length // 2 <= self._capacity

    def _convolve(self, source: Signals, target: Signals, length: int, inverse: bool, scale: float) -> None:
        padded, count = next_power_of_two(2 * length - 1), target.count
        first, second = (self._scratch((count + 1, padded)) for _ in range(2))

        def pointwise(step: str, read: Signals, written: Signals, rows: int, width: int) -> None:
            kernel = self._kernel(f"fft_{step}", read, written, length, inverse, scale, 16 * padded)
            kernel.size("padded", padded)
            kernel.size("signal_count", count)
            kernel.size("element_count", rows * width)
            groups, walk = ceil_div(rows * width, self._group_size), _walk(kernel, source, target)
            context: dict[str, Any] = {
                "dtype": self._dtype,
                "source": read,
                "target": written,
                "step": step,
                "width": width,
            }
            self._launches.append(kernel.launch("fft/chirp.mako", groups, self._group_size, walk=walk, **context))

        pointwise("modulate", source, first, count + 1, padded)
        self.transform(first, second, padded, False, 1)
        pointwise("filter", second, first, count, padded)
        signals = Operand.dense(self._dtype, (count, padded))
        self.transform(replace(first, operand=signals), replace(second, operand=signals), padded, True, 1 / padded)
        pointwise("demodulate", second, target, count, target.operand.shape[-1])

    def _pass(
        self,
        source: Signals,
        target: Signals,
        length: int,
        inverse: bool,
        scale: float,
        points: int,
        done: int,
        is_paired: bool = False,
    ) -> None:
        columns, tile_size = 1 if is_paired else length // points, _spread(self._capacity) + _PADDING
        fixed = fixed_radices(int(points)) if self._is_fixed else []
        row_count = target.count * columns
        reads_across, writes_across = columns > 1 or source.is_interleaved, done > 1 or target.is_interleaved
        to_fill_device = ceil_div(row_count, 4 * self._device.compute_units)
        wanted = max(to_fill_device, ceil_div(4 * self._group_size, points), 4 if reads_across or writes_across else 1)
        pitch = (_spread(points) if fixed else points) | 1
        rows = min(wanted, self._capacity // points, tile_size // pitch, _MOST_ROWS)
        kernel = self._kernel("fft", source, target, length, inverse, scale, 8 * length, target.count * length)
        kernel.size("row_count", row_count)
        kernel.size("output_length", target.operand.shape[-1])
        for name, number in {"rows": rows, "reads_across": reads_across, "writes_across": writes_across}.items():
            kernel.constant(name, number, dtypes.int32)
        if not fixed:
            digits = sum(radix << RADIX_BITS * place for place, radix in enumerate(radices(points) or ()))
            kernel.constant("points", points, dtypes.int32)
            kernel.constant("radices", digits, dtypes.uint64)
        launch = kernel.launch(
            "fft/stockham.mako",
            ceil_div(row_count, rows),
            self._group_size,
            dtype=self._dtype,
            source=source,
            target=target,
            walk=_walk(kernel, source, target),
            columns=columns,
            done=done,
            is_paired=is_paired,
            capacity=self._capacity,
            tile_size=tile_size,
            most_rows=_MOST_ROWS,
            radix_bits=RADIX_BITS,
            points=math.prod(fixed),
            fixed_radices=fixed,
            gap_distance=_GAP_DISTANCE,
            unrolled_radices=UNROLLED_RADICES,
            butterfly=partial(butterfly, dtype=self._dtype),
        )
        self._launches.append(launch)

    def _kernel(
        self, name: str, source: Signals, target: Signals, length: int, inverse: bool, scale: float, *extents: int
    ) -> KernelBuilder:
        kernel = KernelBuilder(name, self._device, [source.operand, target.operand], *extents)
        kernel.input("input", source.slot, source.dtype)
        kernel.output("output", target.slot, target.dtype)
        kernel.size("input_stride", source.operand.strides[-1])
        kernel.size("output_stride", target.operand.strides[-1])
        kernel.size("length", length)
        kernel.constant("direction", -1 if inverse else 1, self._dtype.real)
        kernel.constant("scale", scale, self._dtype.real)
        return kernel

    def _scratch(self, shape: Sequence[int]) -> Signals:
        operand = Operand.dense(self._dtype, shape)
        self._scratch_bytes.append(operand.bytes)
        return Signals(1 + len(self._scratch_bytes), operand)


def _walk(kernel: KernelBuilder, source: Signals, target: Signals) -> Walk:
    strides = {"input": source.operand.strides, "output": target.operand.strides}
    return kernel.walk("signal", merge_axes(axes_of(target.operand.shape[:-1], strides), "output"), generic=True)
