"""Each direction of a convolution as contractions: which loops are the rows, the columns and the depth.

| direction | left     | right    | rows            | columns               | depth                  |
| forward   | weight   | image    | filters         | samples, positions    | channels, taps         |
| data      | weight   | response | channels        | samples, positions    | filters, taps          |
| weight    | response | image    | filters         | channels, taps        | samples, positions     |

The batch is always the groups.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

from clgen.ir.expressions import Expression
from clgen.ir.layout import Axis, Operand, ceil_div
from clgen.kernels.conv.geometry import Geometry
from clgen.kernels.product.contraction import Contraction, Window


class Lowering:
    def __init__(self, operands: Mapping[str, Operand], geometry: Geometry, epilogue: Expression) -> None:
        self._operands, self._geometry, self._epilogue = operands, geometry, epilogue
        self._results = list(operands)[2:]
        # The right factor is always the padded one.
        self._windows = [Window(f"window{at}", "right", size) for at, size in enumerate(operands["right"].shape[2:])]

    def forward(self) -> Iterator[Contraction]:
        filters, channels, *taps = self._operands["left"].shape
        filters //= self._geometry.groups
        samples, _, *positions = self._operands["output"].shape
        yield self._contraction(
            self._groups(left=(0, filters), right=(1, channels), results=(1, filters)),
            [self._axis(filters, left=(0, 1), results=(1, 1))],
            [
                self._axis(samples, right=(0, 1), results=(0, 1)),
                *self._spatial(positions, self._geometry.stride, results=[1] * len(taps)),
            ],
            self._by_image(
                self._axis(channels, left=(1, 1), right=(1, 1)),
                self._spatial(taps, self._geometry.dilation, left=[1] * len(taps)),
            ),
            self._starts([-padding for padding in self._geometry.padding]),
        )

    def weight(self) -> Iterator[Contraction]:
        filters, channels, *taps = self._operands["output"].shape
        filters //= self._geometry.groups
        samples, _, *positions = self._operands["left"].shape
        yield self._contraction(
            self._groups(left=(1, filters), right=(1, channels), results=(0, filters)),
            [self._axis(filters, left=(1, 1), results=(0, 1))],
            self._by_image(
                self._axis(channels, right=(1, 1), results=(1, 1)),
                self._spatial(taps, self._geometry.dilation, results=[1] * len(taps)),
            ),
            [
                self._axis(samples, left=(0, 1), right=(0, 1)),
                *self._spatial(positions, self._geometry.stride, left=[1] * len(taps)),
            ],
            self._starts([-padding for padding in self._geometry.padding]),
        )

    def data(self) -> Iterator[Contraction]:
        """With a stride, a tap reaches only every so many image positions.

        The positions with one remainder by the stride form a phase, which is a dense convolution with the few
        taps that reach it. So no product is spent on the zeros that upsampling the response would put in.
        """
        geometry = self._geometry
        filters, channels, *taps = self._operands["left"].shape
        filters //= geometry.groups
        samples, _, *sizes = self._operands["output"].shape
        rows = list(zip(geometry.stride, geometry.padding, geometry.dilation, strict=True))
        tap_steps = [stride // math.gcd(stride, dilation) for stride, _, dilation in rows]
        response_steps = [-dilation // math.gcd(stride, dilation) for stride, _, dilation in rows]
        for phase in itertools.product(*map(range, geometry.stride)):
            positions, tap_counts, first_taps, first_responses = [], [], [], []
            for remainder, size, count, (stride, padding, dilation) in zip(phase, sizes, taps, rows, strict=True):
                reaching = [tap for tap in range(count) if (remainder + padding - tap * dilation) % stride == 0]
                positions.append(ceil_div(size - remainder, stride))
                tap_counts.append(len(reaching))
                first_taps.append(min(reaching, default=0))
                first_responses.append((remainder + padding - first_taps[-1] * dilation) // stride)
            yield self._contraction(
                self._groups(left=(0, filters), right=(1, filters), results=(1, channels)),
                [self._axis(channels, left=(1, 1), results=(1, 1))],
                [
                    self._axis(samples, right=(0, 1), results=(0, 1)),
                    *self._spatial(positions, [1] * len(taps), results=geometry.stride),
                ],
                self._by_image(
                    self._axis(filters, left=(0, 1), right=(1, 1)),
                    self._spatial(tap_counts, response_steps, left=tap_steps),
                ),
                self._starts(first_responses, left=first_taps, results=phase),
            )

    def _contraction(
        self, groups: Axis, rows: list[Axis], columns: list[Axis], depth: list[Axis], starts: Mapping[str, int]
    ) -> Contraction:
        return Contraction(self._operands, [groups], rows, columns, depth, self._epilogue, starts, self._windows)

    def _axis(self, size: int, **moves: tuple[int, int]) -> Axis:
        """A loop on which each named role takes, as (dimension, steps), so many steps along one of its dimensions."""
        strides = {
            view: self._operands[view].strides[dimension] * steps
            for role, (dimension, steps) in moves.items()
            for view in (self._results if role == "results" else [role])
        }
        return Axis(size, strides)

    def _groups(self, **moves: tuple[int, int]) -> Axis:
        return self._axis(self._geometry.groups, **moves)

    def _spatial(self, sizes: Sequence[int], right: Sequence[int], **others: Sequence[int]) -> list[Axis]:
        """A loop for each spatial dimension, given each role's steps along them."""
        axes = []
        for at, (size, window) in enumerate(zip(sizes, self._windows, strict=True)):
            moves = {role: (2 + at, steps[at]) for role, steps in {"right": right, **others}.items()}
            axes.append(Axis(size, {**self._axis(size, **moves).strides, window.name: right[at]}))
        return axes

    def _starts(self, right: Sequence[int], **others: Sequence[int]) -> dict[str, int]:
        axes = self._spatial([1] * len(right), right, **others)
        return {view: sum(axis.stride(view) for axis in axes) for axis in axes for view in axis.strides}

    def _by_image(self, channels: Axis, taps: list[Axis]) -> list[Axis]:
        """Channels vary fastest where the image is channels-last."""
        _, channel_stride, *spatial_strides = self._operands["right"].strides
        return [*taps, channels] if channel_stride < max(spatial_strides) else [channels, *taps]
