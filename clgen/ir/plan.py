"""A launch plan: what a kernel family hands to the runtime.

A plan is called with one address for each input, then one for each output, and with the scalars.
Those addresses fill the first slots; the plan's scratch buffers fill the slots after them.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from clgen.ir.symbolic import value_of


@dataclass(frozen=True)
class Source:
    """The OpenCL C text of a program with one kernel."""

    kernel_name: str
    text: str


@dataclass(frozen=True)
class Pointer:
    """The buffer in a slot, and its offset as a `ulong` count of elements."""

    slot: int
    itemsize: int
    has_buffer: bool = True  # without it there is only the offset, and the kernel has the buffer from another pointer
    value_bytes = 8


@dataclass(frozen=True)
class Scalar:
    """A value that is given with each call. `pack` turns a Python number into its bytes."""

    index: int
    pack: Callable[[Any], bytes]
    has_buffer = False

    @property
    def value_bytes(self) -> int:
        return len(self.pack(0))


@dataclass(frozen=True)
class Constant:
    """A value that is the same for every call, such as a size or a stride."""

    value: bytes
    has_buffer = False

    @property
    def value_bytes(self) -> int:
        return len(value_of(self.value))


@dataclass(frozen=True)
class FaultFlag:
    """A `__global uint *`, and the `uint` to store there to raise `IndexError(message)`."""

    message: str
    sizes: tuple[int, ...] = ()  # stand for `{}` in it
    has_buffer = True
    value_bytes = 4


Argument = Pointer | Scalar | Constant | FaultFlag


class Place(NamedTuple):
    argument: Argument
    buffer: int | None  # the parameter that takes its buffer
    value: int  # the parameter that takes its other part, or where that starts in the launch's struct


@dataclass(frozen=True)
class Launch:
    """One kernel run: `groups` work-groups along up to three axes, each of `group_size` items along the first."""

    source: Source
    arguments: tuple[Argument, ...]
    groups: tuple[int, ...]
    group_size: int
    milliseconds: int = 0  # that it may take at worst, where a watchdog counts them
    # With a struct, which is the first parameter, only the buffers are parameters of their own.
    struct_bytes: int = 0
    fields: tuple[int, ...] = ()  # where the value of each argument starts in it

    @property
    def parameter_count(self) -> int:
        return sum(each.has_buffer for each in self.arguments) + (1 if self.struct_bytes else len(self.arguments))

    def places(self) -> Iterator[Place]:
        parameters = itertools.count(1 if self.struct_bytes else 0)
        for at, argument in enumerate(self.arguments):
            buffer = next(parameters) if argument.has_buffer else None
            yield Place(argument, buffer, self.fields[at] if self.struct_bytes else next(parameters))


@dataclass(frozen=True)
class Plan:
    """The launches that solve a problem, in order. A problem with nothing to write has none."""

    launches: tuple[Launch, ...] = ()
    scratch_bytes: tuple[int, ...] = ()
    label: str = ""  # names the problem and its settings in traces
    rounding: float = 0.0  # the epsilon of terms that it rounds to fewer bits than the problem computes in
