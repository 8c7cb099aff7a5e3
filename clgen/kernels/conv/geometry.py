"""How a filter moves over an image."""

from collections.abc import Sequence
from dataclasses import dataclass

from clgen.errors import ProblemError
from clgen.ir.layout import Shape
from clgen.kernels.pool.windows import pooled_size


@dataclass(frozen=True)
class Geometry:
    """Tap `t` of response position `p` meets image position `p * stride + t * dilation - padding`."""

    stride: Shape
    padding: Shape
    dilation: Shape
    groups: int = 1

    def __post_init__(self) -> None:
        if not 0 < len(self.stride) == len(self.padding) == len(self.dilation):
            raise ProblemError(f"{self} needs a stride, a padding and a dilation for each spatial dimension")
        if min(*self.stride, *self.dilation, self.groups) < 1 or min(self.padding) < 0:
            raise ProblemError(f"{self} needs positive strides, dilations and groups, and no negative padding")

    def response_sizes(self, image_sizes: Sequence[int], taps: Sequence[int]) -> Shape:
        rows = zip(image_sizes, taps, self.stride, self.padding, self.dilation, strict=True)
        return tuple(pooled_size(*row, ceil_mode=False) for row in rows)

    def image_sizes(self, response_sizes: Sequence[int], taps: Sequence[int]) -> Shape:
        """Those of the smallest image that has such a response."""
        rows = zip(response_sizes, taps, self.stride, self.padding, self.dilation, strict=True)
        return tuple(
            (size - 1) * stride + dilation * (count - 1) + 1 - 2 * padding
            for size, count, stride, padding, dilation in rows
        )
