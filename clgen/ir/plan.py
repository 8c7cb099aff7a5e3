"""A launch plan: what a kernel family hands to the runtime.

A plan is called with one address for each input, then one for each output, and with the scalars.
Those addresses fill the first slots; the plan's scratch buffers fill the slots after them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Source:
    """The OpenCL C text of a program with one kernel."""

    kernel_name: str
    text: str


@dataclass(frozen=True)
class Pointer:
    """Two parameters: the buffer in a slot, and its offset as a `ulong` count of elements."""

    slot: int
    itemsize: int
    has_buffer: bool = True  # without it there is only the offset, and the kernel has the buffer from another pointer

    @property
    def parameters(self) -> int:
        return 1 + self.has_buffer


@dataclass(frozen=True)
class Scalar:
    """One parameter that is given with each call. `pack` turns a Python number into its bytes."""

    index: int
    pack: Callable[[Any], bytes]
    parameters = 1


@dataclass(frozen=True)
class Constant:
    """One parameter that is the same for every call, such as a size or a stride."""

    value: bytes
    parameters = 1


@dataclass(frozen=True)
class FaultFlag:
    """Two parameters: a `__global uint *`, and the `uint` to store there to raise `IndexError(message)`."""

    message: str
    sizes: tuple[int, ...] = ()  # stand for `{}` in it
    parameters = 2


Argument = Pointer | Scalar | Constant | FaultFlag


@dataclass(frozen=True)
class Launch:
    """One kernel run: `groups` work-groups along up to three axes, each of `group_size` items along the first."""

    source: Source
    arguments: tuple[Argument, ...]
    groups: tuple[int, ...]
    group_size: int
    milliseconds: int = 0  # that it may take at worst, where a watchdog counts them


@dataclass(frozen=True)
class Plan:
    """The launches that solve a problem, in order. A problem with nothing to write has none."""

    launches: tuple[Launch, ...] = ()
    scratch_bytes: tuple[int, ...] = ()
    label: str = ""  # names the problem and its settings in traces
    rounding: float = 0.0  # the epsilon of terms that it rounds to fewer bits than the problem computes in
