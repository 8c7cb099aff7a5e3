"""Runs operators on tensors that have addresses but no memory, and lists the launches that they ask for.

The operators go through torch's dispatcher and their own planners, so what is compiled is what eager mode does.
One that reads or writes device memory from the host cannot be collected.
"""

import contextlib
import functools
import itertools
import threading
from collections.abc import Callable, Container, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from clgen.ir.layout import ALIGNMENT
from clgen.kernels.contract import Problem
from clgen.runtime import TracedTransfer
from clgen.runtime.memory import OFFSET_BITS, OFFSET_MASK
from clgen.runtime.replay import Variable
from torch_bridge.compiler.operations import Operation
from torch_bridge.compiler.steps import Access, Buffer, Step
from torch_bridge.device import generators, state, tensors
from torch_bridge.dispatch import launching
from torch_bridge.dispatch.calls import NUMBERS

_FIRST_HANDLE = 2**21  # far above those of real buffers
# While collecting, the generator has this seed and starts at this offset, so that draws can be told from other numbers.
_SEED, _OFFSET = 0x2F6B_91C3_5D08_E7A5, 0x35A9_C470_1BE6_0000
_CARRIED = 0x1C47_E2D9_83B5_0000  # and the numbers that inputs carry start here
_TRANSFERS = "it copies to or from the host"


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
    """The variables are the numbers in the `carriers`, and then a seed and an offset for each draw.

    An output that is a Variable stands for a tensor on the host that carries it. Others off the device are constants.
    """

    steps: list[Step]
    inputs: dict[int, Located]  # by their positions among the segment's inputs
    outputs: list[Any]
    carriers: list[int]  # positions among the inputs
    draws: int

    @property
    def visible(self) -> set[Buffer]:
        return {item.buffer for item in tree_leaves((self.inputs, self.outputs)) if isinstance(item, Located)}


def is_on_device(value: Any) -> bool:
    """Whether it is a tensor whose values are those in the device's memory."""
    if type(value) not in (Tensor, torch.nn.Parameter) or value.device.type != state.DEVICE_TYPE:
        return False
    return value.layout == torch.strided and not value.is_conj() and not value.is_neg()


def is_plain(value: Any) -> bool:
    return value is None or type(value) in NUMBERS


def collect(
    operations: Sequence[Operation],
    inputs: Mapping[int, Any],
    constants: Container[int],
    outputs: Sequence[int],
    whole_storages: bool,
) -> Collected:
    """With `whole_storages`, inputs keep their storage offsets. Raises NotCollected with all operations that fail."""
    users = [(operand, operand in each.carriers) for each in operations for operand in each.operands]
    only_carry = {operand for operand, carries in users if carries} - {at for at, carries in users if not carries}
    carriers = [key for key, value in inputs.items() if key in only_carry and _is_on_host(value)]
    collector = _Collector(len(carriers))
    values = {
        position: collector.stand_in(value, whole_storages) if is_on_device(value) else value
        for position, value in inputs.items()
        if is_on_device(value) or is_plain(value) or (position in constants and getattr(value, "is_cpu", False))
    }
    given = {at: collector.locate(values[key]) for at, key in enumerate(inputs) if is_on_device(inputs[key])}
    values |= {key: torch.tensor(_CARRIED + at, device="cpu") for at, key in enumerate(carriers)}
    failures = {}
    with collector.active():
        for operation in operations:
            if missing := [operand for operand in operation.operands if operand not in values]:
                if any(operand in inputs for operand in missing):
                    failures[operation] = "it takes a value that is not on the device"
                continue
            try:
                values[operation.result] = collector.run(operation, values)
            except Exception as error:  # a real error comes back when the operator runs eagerly
                failures[operation] = (
                    _TRANSFERS if "is not in the memory of" in str(error) else str(error).partition("\n")[0]
                )
    if failures:
        raise NotCollected(failures)
    located = functools.cache(lambda position: collector.describe(values[position]))
    return Collected(
        collector.steps, given, list(map(located, outputs)), list(map(list(inputs).index, carriers)), collector.draws
    )


class _Collector:
    def __init__(self, carrier_count: int) -> None:
        self._carrier_count = carrier_count
        self.programs: dict[Hashable, Any] = {}
        self.steps: list[Step] = []
        self.draws = 0
        self._buffers: dict[int, Buffer] = {}  # by handle
        self._handles = itertools.count(_FIRST_HANDLE)
        self._allocations: list[Any] = []  # `resize_` gives real memory, whose handle must not come again
        self._origin = ""

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        thread, generator = threading.get_ident(), generators.default_generator

        def refuse_transfers(done: Sequence[Any]) -> None:
            if threading.get_ident() == thread and any(isinstance(item, TracedTransfer) for item in done):
                raise RuntimeError(_TRANSFERS)

        saved = generator.get_state()
        launching.diversions[thread] = self
        try:
            generator.manual_seed(_SEED).set_offset(_OFFSET)
            with state.device().listen(refuse_transfers), torch._C._DisableAutocast(), torch.no_grad():
                yield
        finally:
            del launching.diversions[thread]
            generator.set_state(saved)
            self.programs.clear()  # they point back here, and a cycle would keep `_allocations` for long

    def run(self, operation: Operation, values: Mapping[int, Any]) -> Any:
        if operation.is_mutating and _is_on_host(values[operation.operands[0]]):
            raise RuntimeError("it writes to a tensor on the host")
        self._origin, first = operation.name, len(self.steps)
        with _refusing_host_draws() if operation.is_random else contextlib.nullcontext():
            result = operation(values)
        before, self.draws = self.draws, generators.default_generator.get_offset() - _OFFSET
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

    def notice(self, arguments: Sequence[Tensor]) -> None:
        for tensor in arguments:
            if tensor.device.type == state.DEVICE_TYPE and tensor.data_ptr() >> OFFSET_BITS not in self._buffers:
                self.locate(tensor)

    def prepare(self, problem: Problem) -> launching.Launch:
        operands, split = (*problem.inputs, *problem.outputs), len(problem.inputs)

        def note(addresses: Sequence[int], scalars: Sequence[Any]) -> None:
            accesses = tuple(
                Access(self._buffers[address >> OFFSET_BITS], address & OFFSET_MASK, operand)
                if address >> OFFSET_BITS
                else Access(Buffer(0), 0, operand)
                for address, operand in zip(addresses, operands, strict=True)
            )
            self.steps.append(Step(problem, accesses[:split], accesses[split:], tuple(scalars), (self._origin,)))

        return note

    def factory(self, shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype) -> Callable[[], Tensor]:
        def allocate(nbytes: int) -> Any:
            handle = next(self._handles) if nbytes else 0
            if handle:
                self._buffers[handle] = Buffer(nbytes, tensors.DTYPES.get(tensors.made_as(dtype)))
            return SimpleNamespace(address=handle << OFFSET_BITS)

        return tensors.factory_on(state.device().info, lambda nbytes: lambda: allocate(nbytes), shape, strides, dtype)

    def stand_in(self, tensor: Tensor, whole_storage: bool) -> Tensor:
        """The same view of a buffer of its own, as far from alignment as the real one."""
        if whole_storage:
            offset, length = int(tensor.storage_offset()), tensor.untyped_storage().nbytes() // tensor.itemsize
        else:
            offset = tensor.data_ptr() % ALIGNMENT // tensor.itemsize
            length = offset + tensors.span(tensor.shape, tensor.stride())
        return self.factory((length,), (1,), tensor.dtype)().as_strided(tensor.shape, tensor.stride(), offset)

    def describe(self, value: Any) -> Any:
        if isinstance(value, Tensor) and value.device.type == state.DEVICE_TYPE:
            return self.locate(value)
        if isinstance(value, Tensor) and value.is_cpu and value.dtype is torch.int64 and not value.dim():
            return self._as_variable(value.item(), 0) or value
        return [self.describe(item) for item in value] if isinstance(value, list | tuple) else value

    def locate(self, tensor: Tensor) -> Located:
        storage: Any = tensor.untyped_storage()
        if not storage.nbytes():
            return Located(Buffer(0), 0, tensor)
        handle = storage.data_ptr() >> OFFSET_BITS
        if handle not in self._buffers:
            self._buffers[handle] = Buffer(storage.nbytes(), tensors.DTYPES.get(tensor.dtype))
            self._allocations.append(storage.allocation)
        return Located(self._buffers[handle], int(tensor.storage_offset()) * tensor.itemsize, tensor)


def _is_on_host(value: Any) -> bool:
    return isinstance(value, Tensor) and value.device.type != state.DEVICE_TYPE


@contextlib.contextmanager
def _refusing_host_draws() -> Iterator[None]:
    before = torch.get_rng_state()
    try:
        yield
        if not torch.equal(before, torch.get_rng_state()):
            raise RuntimeError("it draws random numbers on the host")
    finally:
        torch.set_rng_state(before)
