"""What planning ends in: a plain value that says which buffers to allocate and which kernels to launch.

An eager operator is a short list, and a compiled graph a long one. A list is called with the addresses of its
arguments, which fill the first slots, and with numbers. Its buffers fill the other slots, and each draw adds a seed
and an offset to the numbers.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from clgen.ir.dtypes import DType
from clgen.ir.plan import Launch, Plan

Place = tuple[int, int]  # a slot, and a number of bytes after its address


@dataclass(frozen=True)
class Variable:
    """One of a call's numbers."""

    index: int


@dataclass(frozen=True)
class Computed:
    """A function of variables and constants, which the host evaluates at each call."""

    function: Callable[..., Any]
    operands: tuple[Any, ...]


def evaluate(source: Any, numbers: Sequence[Any]) -> Any:
    """The value of a Variable, a Computed or a constant."""
    if type(source) is Variable:
        return numbers[source.index]
    if type(source) is Computed:
        return source.function(*[evaluate(operand, numbers) for operand in source.operands])
    return source


def variables_in(source: Any) -> Iterator[Variable]:
    if type(source) is Variable:
        yield source
    elif type(source) is Computed:
        for operand in source.operands:
            yield from variables_in(operand)


class View(NamedTuple):
    """A strided view of a slot's memory. The dtype is the framework's, and `offset` counts bytes."""

    slot: int
    dtype: Any
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0
    is_conj: bool = False
    is_neg: bool = False


class Whole(NamedTuple):
    """As a result: the tensor that is in a slot."""

    slot: int


class HostScalar(NamedTuple):
    """As a result: a 64-bit integer tensor on the host, in which a draw goes from a forward to a backward pass."""

    source: Any  # a Variable or a constant


@dataclass(eq=False, slots=True)
class Command:
    """The launches of one plan."""

    plan: Plan
    places: Sequence[Place] = ()  # of the plan's operands, and then of its scratch memory
    scalars: Sequence[tuple[Any, DType]] = ()  # what to evaluate, and how to pack it
    operator: str = ""  # that asked for it, for messages
    problem: Any = None
    label: Callable[[], str] = str  # names the problem and its settings in traces
    # While the kernels are being built: waits, and gives the plan. It is another if the driver has refused this one.
    future: Callable[[], Plan] | None = None
    allocates: list[int] = field(default_factory=list)  # the slots that get memory before the launches
    frees: list[int] = field(default_factory=list)  # and those that let go of it after them
    kernels: Any = None  # kept by the queue
    encoded: bytes | None = None  # and this by one in compiled code

    @property
    def launches(self) -> list[Launch]:
        """OpenCL 1.2 refuses a launch of no work-groups."""
        return [launch for launch in self.plan.launches if all(launch.groups)]


@dataclass(eq=False, slots=True)
class CommandList:
    argument_count: int
    buffers: Sequence[View | int]  # a tensor's layout if a result lies there, or else a number of bytes
    commands: Sequence[Command]
    results: Any  # a Whole, a View, a HostScalar, a constant, or lists and tuples of these
    draws: Sequence[Variable | None] = ()  # the generator of each, unless it is the default one
    checks: Sequence[Computed] = ()  # evaluated first, so that they can raise or warn
    bumps: Sequence[int] = ()  # the arguments whose versions count up, where torch leaves that to the kernel
    # Asked about a call's addresses if arguments share a buffer. Raises, or tells whether the list serves that call.
    allows_aliasing: Callable[[Sequence[int]], bool] | None = None
