"""Runs operators on tensors that have addresses but no memory, and lists the launches that they ask for.

The operators go through torch's dispatcher and their own planners, so what is compiled is what eager mode does.
One that reads or writes device memory from the host cannot be collected.
"""

import contextlib
import functools
import itertools
import threading
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from clgen.errors import ForeignAddressError
from clgen.ir.cache import BoundedCache
from clgen.ir.layout import ALIGNMENT
from clgen.ir.plan import Plan
from clgen.runtime import Allocation
from clgen.runtime.commands import Command, CommandList, HostScalar, Variable, evaluate
from clgen.runtime.memory import HANDLES, OFFSET_BITS, allocation_at
from torch_bridge.compat import library, private
from torch_bridge.compat.private import tree_leaves
from torch_bridge.compiler.operations import Operation
from torch_bridge.compiler.steps import Access, Buffer, Step
from torch_bridge.device import state, tensors
from torch_bridge.dispatch import replay
from torch_bridge.dispatch.lowering import Outline, lower
from torch_bridge.dispatch.scalars import NUMBERS
from torch_bridge.native.library import front

# While collecting, draws have this seed and start at this offset, so that they can be told from other numbers.
_SEED, _OFFSET = 0x2F6B_91C3_5D08_E7A5, 0x35A9_C470_1BE6_0000
_CARRIED = 0x1C47_E2D9_83B5_0000  # and the numbers that inputs carry start here
_TRANSFERS = "it copies to or from the host"

Constants = Mapping[int, tuple[Any, ...] | None]  # a graph's attributes, with the elements of the small literals


class NotCollected(Exception):
    def __init__(self, reasons: dict[Operation, str]) -> None:
        self.reasons = reasons


@dataclass(frozen=True, eq=False)
class Located:
    """A tensor on the device: where it starts, and a tensor without memory that has its dtype, shape and strides."""

    buffer: Buffer
    offset: int
    like: Tensor


@dataclass(frozen=True)
class Collected:
    """The variables are the numbers that the carriers hold, and then a seed and an offset for each draw.

    Outputs that are neither on the device nor a HostScalar are constants.
    """

    steps: list[Step]
    inputs: dict[int, Located]  # by their positions among the segment's inputs
    outputs: list[Any]
    draws: int

    @property
    def visible(self) -> set[Buffer]:
        return {item.buffer for item in tree_leaves((self.inputs, self.outputs)) if isinstance(item, Located)}


def is_on_device(value: Any) -> bool:
    """Whether it is a tensor whose values are those in the device's memory."""
    if not library.reaches_kernels(type(value)) or value.device.type != state.DEVICE_TYPE:
        return False
    return value.layout == torch.strided and not value.is_conj() and not value.is_neg()


def is_plain(value: Any) -> bool:
    return value is None or type(value) in NUMBERS


def collect(
    operations: Sequence[Operation],
    inputs: Mapping[int, Any],
    constants: Constants,
    carriers: Sequence[int],
    outputs: Sequence[int],
    whole_storages: bool,
) -> Collected:
    """With `whole_storages`, inputs keep their storage offsets. Raises NotCollected with all operations that fail."""
    collector = _Collector(len(carriers))
    with collector.active():
        values = {
            position: collector.phantom(value, whole_storages) if is_on_device(value) else value
            for position, value in inputs.items()
            if is_on_device(value) or is_plain(value) or (position in constants and getattr(value, "is_cpu", False))
        }
        given = {at: collector.locate(values[key]) for at, key in enumerate(inputs) if is_on_device(inputs[key])}
        for at, key in enumerate(inputs):
            if at in given:
                given[at].buffer.values = constants.get(key)
        values |= {key: torch.tensor(_CARRIED + at, device="cpu") for at, key in enumerate(carriers)}
        failures = {}
        for operation in operations:
            if missing := [operand for operand in operation.operands if operand not in values]:
                if any(operand in inputs for operand in missing):
                    failures[operation] = "it takes a value that is not on the device"
                continue
            try:
                values[operation.result] = collector.run(operation, values)
            except ForeignAddressError:
                failures[operation] = _TRANSFERS
            except Exception as error:  # a real error comes back when the operator runs eagerly
                failures[operation] = str(error).partition("\n")[0]
    if failures:
        raise NotCollected(failures)
    located = functools.cache(lambda position: collector.describe(values[position]))
    return Collected(collector.steps, given, list(map(located, outputs)), collector.draws)


class _Collector:
    def __init__(self, carrier_count: int) -> None:
        self._carrier_count = carrier_count
        self.replays: BoundedCache[Hashable, Any] = BoundedCache(4096)
        self.steps: list[Step] = []
        self.draws = 0
        self._buffers: dict[int, Buffer] = {}  # by handle
        self._handles = itertools.count(HANDLES)
        self._origin = ""

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        """Changes nothing for other threads."""
        thread = threading.get_ident()
        try:
            state.collectors[thread] = self
            if front:
                front.collect(True)
            with private.without_autocast(), torch.no_grad():
                yield
        finally:
            del state.collectors[thread]
            if front:
                front.collect(False)

    def run(self, operation: Operation, values: Mapping[int, Any]) -> Any:
        if operation.is_mutating and _is_on_host(values[operation.operands[0]]):
            raise RuntimeError("it writes to a tensor on the host")
        if operation.draws_on_host:
            raise RuntimeError("it draws random numbers on the host")
        self._origin, first, before = operation.name, len(self.steps), self.draws
        result = operation(values)
        for step in self.steps[first:]:
            step.scalars = tuple(self._as_variable(value, before) or value for value in step.scalars)
        used = {value for step in self.steps[first:] for value in step.scalars}
        drawn = [
            self._as_variable(number, before) for number in (_SEED, *range(_OFFSET + before, _OFFSET + self.draws))
        ]
        if before < self.draws and not used.issuperset(drawn):
            raise RuntimeError("it computes with its seed on the host")
        return result

    def _as_variable(self, value: Any, draw: int) -> Variable | None:
        """All draws of a run have the same seed, so that of `draw` will do."""
        if type(value) is not int:
            return None
        if 0 <= value - _CARRIED < self._carrier_count:
            return Variable(value - _CARRIED)
        if 0 <= value - _OFFSET < self.draws:
            return Variable(self._carrier_count + 2 * (value - _OFFSET) + 1)
        return Variable(self._carrier_count + 2 * min(draw, self.draws - 1)) if value == _SEED else None

    def allocate(self, nbytes: int) -> Allocation:
        """The native front's allocator does the same."""
        return allocation_at(nbytes and next(self._handles) << OFFSET_BITS, nbytes)

    def draw(self, generator: torch.Generator | None) -> tuple[int, int]:
        if generator is not None:
            raise RuntimeError("it draws from a generator of its own")
        self.draws += 1
        return _SEED, _OFFSET + self.draws - 1

    def replay(self, plan: Outline) -> SimpleNamespace:
        """Stands in for the operator's Replay."""
        commands = lower(plan, "", lambda problem: Command(Plan(), problem=problem))
        return SimpleNamespace(run=functools.partial(self._note, commands))

    def _note(self, commands: CommandList, slots: list[Tensor], addresses: list[int], numbers: list[Any]) -> Any:
        if not replay.begin(commands, slots, addresses, numbers):
            return NotImplemented
        slots += (tensors.empty_strided(new.shape, new.strides, new.dtype) for new in commands.buffers)  # type: ignore[union-attr]
        located = list(map(self.locate, slots))
        for command in commands.commands:
            if problem := command.problem:
                pairs = zip(command.places, (*problem.inputs, *problem.outputs), strict=True)
                accesses = tuple(
                    Access(located[slot].buffer, located[slot].offset + offset, operand)
                    if slots[slot].numel()
                    else Access(Buffer(0), 0, operand)
                    for (slot, offset), operand in pairs
                )
                scalars, split = tuple(evaluate(source, numbers) for source, _ in command.scalars), len(problem.inputs)
                self.steps.append(Step(problem, accesses[:split], accesses[split:], scalars, (self._origin,)))
        return replay.pick(commands.results, slots, numbers)

    def phantom(self, tensor: Tensor, whole_storage: bool) -> Tensor:
        """The same view of a buffer of its own, as far from alignment as the real one."""
        if whole_storage:
            offset, length = int(tensor.storage_offset()), tensor.untyped_storage().nbytes() // tensor.itemsize
        else:
            offset = tensor.data_ptr() % ALIGNMENT // tensor.itemsize
            length = offset + tensors.span(tensor.shape, tensor.stride())
        return tensors.empty_strided((length,), (1,), tensor.dtype).as_strided(tensor.shape, tensor.stride(), offset)

    def describe(self, value: Any) -> Any:
        if isinstance(value, Tensor) and value.device.type == state.DEVICE_TYPE:
            return self.locate(value)
        if isinstance(value, Tensor) and value.is_cpu and value.dtype is torch.int64 and not value.dim():
            return HostScalar(self._as_variable(value.item(), 0) or value.item())
        return [self.describe(item) for item in value] if isinstance(value, list | tuple) else value

    def locate(self, tensor: Tensor) -> Located:
        storage: Any = tensor.untyped_storage()
        if not storage.nbytes():
            return Located(Buffer(0), 0, tensor)
        handle = storage.data_ptr() >> OFFSET_BITS
        if handle < HANDLES:
            raise RuntimeError("it uses a tensor from outside the graph")
        if handle not in self._buffers:
            self._buffers[handle] = Buffer(storage.nbytes(), tensors.DTYPES.get(tensor.dtype))
        return Located(self._buffers[handle], int(tensor.storage_offset()) * tensor.itemsize, tensor)


def _is_on_host(value: Any) -> bool:
    return isinstance(value, Tensor) and value.device.type != state.DEVICE_TYPE
