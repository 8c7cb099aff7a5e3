"""What a compiled graph is made of: problems that read and write buffers, in an order."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from clgen.ir.dtypes import DType
from clgen.ir.layout import ALIGNMENT, Operand, Shape
from clgen.kernels.contract import Problem


@dataclass(eq=False)
class Buffer:
    """Memory that starts at an aligned address."""

    nbytes: int
    dtype: DType | None = None  # of the tensor that it was made for
    values: tuple[Any, ...] | None = None  # of a small literal, which no step writes


@dataclass(frozen=True)
class Access:
    buffer: Buffer
    offset: int  # in bytes
    operand: Operand

    @classmethod
    def whole(cls, operand: Operand) -> "Access":
        """All of a new buffer."""
        return cls(Buffer(operand.span * operand.dtype.itemsize, operand.dtype), 0, operand)

    @property
    def end(self) -> int:
        return self.offset + self.operand.span * self.operand.dtype.itemsize

    @property
    def is_injective(self) -> bool:
        """Whether it certainly has a place of its own for each element."""
        reach = 0
        for stride, size in sorted(zip(self.operand.strides, self.operand.shape, strict=True)):
            if size > 1 and stride <= reach:
                return False
            reach += stride * (size - 1)
        return True

    @property
    def is_dense(self) -> bool:
        return self.operand.size == self.operand.span and self.is_injective

    @property
    def is_whole(self) -> bool:
        return self.offset == 0 and self.end == self.buffer.nbytes and self.is_dense

    @property
    def order(self) -> Shape:
        """The dimensions above size 1, from the outermost in memory to the innermost."""
        return tuple(dimension for dimension in self.operand.order if self.operand.shape[dimension] > 1)

    def overlaps(self, other: "Access") -> bool:
        return self.buffer is other.buffer and self.offset < other.end and other.offset < self.end

    def viewed(self, shape: Shape, strides: Shape, elements: int = 0) -> "Access":
        """Another view, `elements` further on. Dimensions of size 1 get stride 0, so that equal views compare equal."""
        offset = self.offset + elements * self.operand.dtype.itemsize
        strides = tuple(stride if size != 1 else 0 for size, stride in zip(shape, strides, strict=True))
        return Access(self.buffer, offset, Operand(self.operand.dtype, shape, strides, offset % ALIGNMENT == 0))

    def broadcast_to(self, shape: Shape) -> "Access":
        return self.viewed(shape, self.operand.broadcast_to(shape).strides)

    def without_repeats(self) -> "Access":
        """With a size of 1 along the dimensions that it is broadcast along."""
        shape, strides = self.operand.shape, self.operand.strides
        return self.viewed(tuple(size if stride else 1 for size, stride in zip(shape, strides, strict=True)), strides)

    def retyped(self, dtype: DType) -> "Access":
        return replace(self, operand=replace(self.operand, dtype=dtype))


def any_overlap(first: Iterable[Access], second: Collection[Access]) -> bool:
    return any(one.overlaps(other) for one in first for other in second)


@dataclass(eq=False)
class Step:
    """`reads` and `writes` are the problem's inputs and outputs. Some families also read their outputs."""

    problem: Problem
    reads: tuple[Access, ...]
    writes: tuple[Access, ...]
    scalars: tuple[Any, ...]
    origins: tuple[str, ...] = ()  # the graph's nodes whose work it does
    position: float = 0

    @property
    def accesses(self) -> tuple[Access, ...]:
        return self.reads + self.writes

    def moved(self, old: Buffer, new: Access) -> "Step":
        """With the memory that starts at `new` in place of a buffer."""

        def move(access: Access) -> Access:
            return Access(new.buffer, new.offset + access.offset, access.operand) if access.buffer is old else access

        return replace(self, reads=tuple(map(move, self.reads)), writes=tuple(map(move, self.writes)))

    def is_reader_of(self, buffer: Buffer) -> bool:
        return any(access.buffer is buffer for access in self.reads)

    def is_writer_of(self, buffer: Buffer) -> bool:
        return any(access.buffer is buffer for access in self.writes)


class Schedule:
    """Steps in order, and who uses which buffer. `visible` are the buffers that the caller gives or gets."""

    def __init__(self, steps: Iterable[Step], visible: Collection[Buffer]) -> None:
        self.visible = visible
        self._steps: dict[float, Step] = {}
        self._users: defaultdict[Buffer, dict[Step, None]] = defaultdict(dict)
        for position, step in enumerate(steps):
            self.add(step, position)

    def __iter__(self) -> Iterator[Step]:
        """Each position's step at the time when its turn comes."""
        return (self._steps[position] for position in sorted(self._steps) if position in self._steps)

    def __contains__(self, step: Step) -> bool:
        return self._steps.get(step.position) is step

    def add(self, step: Step, position: float) -> Step:
        assert position not in self._steps
        step.position, self._steps[position] = position, step
        for access in step.accesses:
            self._users[access.buffer][step] = None
        return step

    def insert_before(self, step: Step, position: float) -> Step:
        """At that position if it is free, or else between it and the step before."""
        if position in self._steps:
            position = (position + max((at for at in self._steps if at < position), default=position - 1)) / 2
        return self.add(step, position)

    def remove(self, step: Step) -> None:
        del self._steps[step.position]
        for access in step.accesses:
            self._users[access.buffer].pop(step, None)

    def replace(self, old: Iterable[Step], new: Step, position: float) -> Step:
        for step in old:
            self.remove(step)
        return self.add(new, position)

    def users(self, buffer: Buffer) -> list[Step]:
        return sorted(self._users[buffer], key=lambda step: step.position)

    def producer(self, buffer: Buffer, reader: Step) -> Step | None:
        """The last step before `reader` that writes to the buffer."""
        writers = [step for step in self.users(buffer) if step.position < reader.position and step.is_writer_of(buffer)]
        return writers[-1] if writers else None

    def producers(self, reads: Iterable[Access], reader: Step) -> list[Step]:
        """Those of all these reads, the latest first."""
        found = {self.producer(read.buffer, reader) for read in reads}
        return sorted(filter(None, found), key=lambda step: -step.position)

    def is_needed(self, buffer: Buffer, apart_from: Collection[Step]) -> bool:
        return buffer in self.visible or any(step not in apart_from for step in self._users[buffer])

    def is_free(self, reads: Iterable[Access], writes: Iterable[Access], start: float, end: float) -> bool:
        """Whether these accesses can move past the steps that lie strictly between two positions."""
        start, end = sorted((start, end))
        return not any(
            start < step.position < end and (is_write or step.is_writer_of(access.buffer))
            for accesses, is_write in ((reads, False), (writes, True))
            for access in accesses
            for step in self._users[access.buffer]
        )

    def can_move(self, step: Step, position: float) -> bool:
        return self.is_free(step.reads, step.writes, step.position, position)

    def meeting_place(self, first: Step, second: Step) -> float | None:
        """A position at which both steps could run."""
        if self.can_move(first, second.position):
            return second.position
        return first.position if self.can_move(second, first.position) else None
