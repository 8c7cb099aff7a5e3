"""Shares many flat tensors out among launches, each of which takes as many as its parameters can hold.

A kernel has a fixed number of places for tensors, so neither their number nor their sizes cause a build.
Each place holds pointers, scalars, a size, and the number of the first work-group that serves it.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from clgen.errors import DeviceLimitError
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.layout import ceil_div
from clgen.kernels.builder import PARAMETER_BYTES, KernelBuilder
from clgen.kernels.sizing import group_size_up_to
from clgen.kernels.space import Grid, Settings, Space, powers_of_two

_SPARE_BYTES = 96  # for padding, and for parameters that drivers add
_CPU_BYTES = 1024  # launches are cheap on a CPU, and builds are not


@dataclass(frozen=True)
class Stream:
    """A pointer or a scalar that differs between tensors. That of tensor `i` is in the call's slot `first + i`."""

    name: str
    dtype: DType
    first: int
    role: str  # "input", "output" or "scalar"

    @property
    def c_type(self) -> str:
        if self.role == "scalar":
            return self.dtype.c_type
        return f"__global {'const ' * (self.role == 'input')}{self.dtype.storage_type} *"


@dataclass(frozen=True)
class Batch:
    """The tensors of one launch. `starts` has each one's first group, and then the number of groups."""

    tensors: Sequence[int]
    sizes: Sequence[int]
    starts: Sequence[int]
    capacity: int

    def declare(self, kernel: KernelBuilder, streams: Sequence[Stream]) -> None:
        """Parameters of one type lie together, which leaves no padding between them."""
        places = list(enumerate(itertools.islice(itertools.chain(self.tensors, itertools.repeat(None)), self.capacity)))
        for stream in streams:
            for place, tensor in places:
                name, slot = f"{stream.name}_{place}", None if tensor is None else stream.first + tensor
                if stream.role != "scalar":
                    kernel.unshifted(name, slot, stream.dtype, is_output=stream.role == "output")
                elif slot is None:
                    kernel.constant(name, 0, stream.dtype)
                else:
                    kernel.scalar(name, slot, stream.dtype)
        for place, tensor in places:
            kernel.size(f"size_{place}", 0 if tensor is None else self.sizes[place])
            kernel.size(f"start_{place}", self.starts[min(place, len(self.tensors))])


def capacity(device: DeviceInfo, streams: Sequence[Stream], shared_count: int) -> int:
    """How many tensors fit beside `shared_count` other pointers and scalars."""
    limit = min(device.parameter_bytes, _CPU_BYTES if device.is_cpu else PARAMETER_BYTES)
    each = 16 + sum(stream.dtype.compute.itemsize if stream.role == "scalar" else 16 for stream in streams)
    places = (limit - _SPARE_BYTES - 16 * shared_count) // each
    if places < 1:
        raise DeviceLimitError(f"the operands of one tensor do not fit {limit} bytes of kernel parameters")
    return places


def batches(sizes: Sequence[int], places: int, chunk: int) -> Iterator[Batch]:
    """A group serves `chunk` elements of one tensor."""
    for first in range(0, len(sizes), places):
        part = sizes[first : first + places]
        starts = list(itertools.accumulate((ceil_div(size, chunk) for size in part), initial=0))
        yield Batch(range(first, first + len(part)), part, starts, places)


def space(device: DeviceInfo) -> Space:
    """A work-item's elements lie a group's width apart, which suits GPUs, or next to each other, which suits CPUs."""
    largest = min(device.max_group_size, 1024)
    return Space(
        Grid({"order": ("interleaved",), "group_size": powers_of_two(32, largest), "items_per_thread": (2, 4, 8, 16)}),
        Grid({"order": ("runs",), "group_size": powers_of_two(1, min(largest, 16)), "items_per_thread": (256, 1024)}),
    )


def default(device: DeviceInfo, items: int) -> Settings:
    if device.is_cpu:
        return {"order": "runs", "group_size": group_size_up_to(device, 4), "items_per_thread": 1024}
    return {"order": "interleaved", "group_size": group_size_up_to(device, 256), "items_per_thread": items}
