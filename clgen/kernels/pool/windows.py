"""Where pooling windows lie along one dimension."""

import math
from dataclasses import dataclass

from clgen.ir.layout import ceil_div
from clgen.ir.symbolic import opaque
from clgen.kernels.builder import KernelBuilder


def pooled_size(size: int, kernel_size: int, stride: int, padding: int, dilation: int, ceil_mode: bool) -> int:
    """The number of windows. With `ceil_mode` the last may hang over the end, but never starts in the padding."""
    room = size + 2 * padding - dilation * (kernel_size - 1) - 1
    count = (ceil_div(room, stride) if ceil_mode else room // stride) + 1
    return count - 1 if ceil_mode and (count - 1) * stride >= size + padding else count


@dataclass(frozen=True)
class Windows:
    """`count` windows over `size` elements. Without a kernel size they are adaptive: they share the elements evenly."""

    size: int
    count: int
    kernel_size: int | None
    stride: int = 1
    padding: int = 0
    dilation: int = 1

    @property
    def taps(self) -> int:
        """No window has more elements than this."""
        if self.kernel_size is not None:
            return self.kernel_size
        count = max(self.count, 1)
        return ceil_div(self.size, count) + (self.size % count != 0)

    @property
    def reach(self) -> int:
        """No coordinate, and no product on the way to one, is larger than this."""
        if self.kernel_size is None:
            return (self.size + 1) * (self.count + 1)
        return self.size + self.count * self.stride + self.kernel_size * self.dilation + self.padding

    def covering(self, run: int) -> int:
        """No more windows than this touch `run` neighbouring elements."""
        if self.kernel_size is None:
            # Measured in windows, a run may start up to this many `size`ths after the start of one.
            lateness = self.size - opaque(math.gcd)(self.size, self.count)
            return min(ceil_div(run * self.count + lateness, self.size), self.count)
        return ceil_div((self.kernel_size - 1) * self.dilation + run, self.stride)

    def positions(self, window: int) -> range:
        """The coordinates in a window, those in the padding and beyond it included."""
        if self.kernel_size is None:
            return range(window * self.size // self.count, ceil_div((window + 1) * self.size, self.count))
        start = window * self.stride - self.padding
        return range(start, start + self.kernel_size * self.dilation, self.dilation)


@dataclass(frozen=True)
class WindowCode:
    """The same in C. When `specialized`, the kernel size, stride, padding and dilation are literals."""

    kernel: KernelBuilder
    dimension: int
    windows: Windows
    specialized: bool

    @property
    def size(self) -> str:
        return self.kernel.size(f"size{self.dimension}", self.windows.size)

    @property
    def count(self) -> str:
        return self.kernel.size(f"count{self.dimension}", self.windows.count)

    @property
    def dilation(self) -> str:
        return self._option("dilation", self.windows.dilation)

    def start(self, window: str) -> str:
        if self.windows.kernel_size is None:
            return self.kernel.divide(f"{window} * {self.size}", self.count, self.windows.count)
        return f"({window} * {self._option('stride', self.windows.stride)} - {self._padding})"

    def end(self, window: str) -> str:
        if self.windows.kernel_size is None:
            return self._ceil_div(f"({window} + 1) * {self.size}", self.count, self.windows.count)
        return f"({self.start(window)} + {self._option('span', (self.windows.taps - 1) * self.windows.dilation + 1)})"

    def last_covering(self, position: str) -> str:
        """The last window that starts at or before `position`. It may lie past the last real one."""
        if self.windows.kernel_size is None:
            return f"({self._ceil_div(f'({position} + 1) * {self.count}', self.size, self.windows.size)} - 1)"
        if self.specialized:
            return f"(({position} + {self._padding}) / {self.windows.stride})"
        return self.kernel.divide(f"{position} + {self._padding}", f"stride{self.dimension}", self.windows.stride)

    def counted(self, start: str, end: str, with_padding: bool) -> str:
        """How many of a window's positions an average divides by."""
        margin = self._option("margin", self.windows.padding if with_padding else 0)
        return f"(min({end}, {self.size} + {margin}) - max({start}, (index_t)-{margin}))"

    @property
    def _padding(self) -> str:
        return self._option("padding", self.windows.padding)

    def _option(self, name: str, value: int) -> str:
        return str(value) if self.specialized else self.kernel.size(f"{name}{self.dimension}", value)

    def _ceil_div(self, numerator: str, name: str, value: int) -> str:
        return self.kernel.divide(f"{numerator} + {name} - 1", name, value)
