"""What a planner writes its steps with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from clgen.ir.dtypes import DType
from clgen.ir.expressions import Expression, element, scalar
from clgen.ir.layout import Shape, dense_strides
from clgen.kernels.broadcast import BroadcastProblem
from clgen.kernels.contract import Problem
from clgen.runtime.commands import Computed, Place, Variable
from torch_bridge.compat import private
from torch_bridge.device.tensors import INTEGER_OF_SIZE, dtype_of
from torch_bridge.dispatch.meta import MakeTensor, byte_offset, meta_tensor, operand
from torch_bridge.dispatch.outputs import check_no_repeats
from torch_bridge.dispatch.scalars import Scalar, computed, source_of
from torch_bridge.dispatch.shapes import format_strides, strides_like
from torch_bridge.dispatch.symbolic_tensor import SymbolicTensor


@dataclass(frozen=True)
class Step:
    problem: Problem
    places: Sequence[Place]
    scalars: Sequence[Any]  # Variables, Computeds and constants


class ResizeNeeded(Exception):
    """Ends planning: the argument in `slot` must be resized, which makes the call one with another key."""

    def __init__(self, slot: int, shape: Shape, strides: Shape | None) -> None:
        self.slot, self.shape, self.strides = slot, shape, strides


class Leaves:
    """Turns tensors and numbers into the leaves of expressions, and lists them in the order that problems expect."""

    def __init__(self) -> None:
        self.tensors: list[Tensor] = []
        self.scalars: list[Any] = []

    def read(self, value: Any, dtype: DType | None = None) -> Expression:
        """A tensor's element, converted to `dtype` if one is given, or a number in the compute type of `dtype`."""
        if not isinstance(value, Tensor):
            assert dtype is not None, "a number needs a dtype"
            self.scalars.append(value)
            return scalar(len(self.scalars) - 1, dtype)
        self.tensors.append(value)
        stored = dtype_of(value.dtype)
        leaf = element(len(self.tensors) - 1, stored)
        return leaf if dtype is None or dtype is stored else leaf.cast(dtype)


class Planner:
    """Collects one operator's allocations and launches. Slots hold the tensor arguments, then the new tensors."""

    def __init__(self, arguments: Sequence[Tensor], number_count: int = 0, make: MakeTensor = meta_tensor) -> None:
        self.slots = list(arguments)
        self.argument_count = len(arguments)
        self.steps: list[Step] = []
        self.checks: list[Computed] = []
        self.draws: list[Variable | None] = []
        self.bumps: list[int] = []
        self.allows_aliasing: Callable[[Sequence[int]], bool] | None = None  # takes the place of the overlap checks
        self._number_count, self._make = number_count, make
        self.written: set[int] = set()
        self.hazards: set[tuple[int, int]] = set()  # a slot that is written, and one that is used then or later
        self.kept_apart: set[tuple[int, int]] = set()
        self._slot_of_storage = {_storage(tensor): slot for slot, tensor in enumerate(arguments)}

    def empty(self, shape: Sequence[int], dtype: torch.dtype, strides: Sequence[int] | None = None) -> Tensor:
        """A new result or temporary, contiguous unless `strides` are given."""
        tensor = self._make(shape, dense_strides(shape) if strides is None else strides, dtype)
        self._slot_of_storage[_storage(tensor)] = len(self.slots)
        self.slots.append(tensor)
        return tensor

    def empty_like(
        self, tensor: Tensor, dtype: torch.dtype | None = None, memory_format: torch.memory_format | None = None
    ) -> Tensor:
        return self.empty(tensor.shape, dtype or tensor.dtype, strides_like(tensor, memory_format))

    def run(
        self, problem: Problem, inputs: Sequence[Tensor], outputs: Sequence[Tensor], scalars: Sequence[Any] = ()
    ) -> None:
        """Launches `problem` on these tensors' addresses. Scalars are `Scalar`s or plain numbers."""
        for output in outputs:
            check_no_repeats(output)
        self.written.update(slot for output in outputs if (slot := self.place(output)[0]) < self.argument_count)
        places = [self.place(tensor) for tensor in (*inputs, *outputs)]
        self.hazards.update((written, slot) for written in self.written for slot, _ in places if slot != written)
        self.steps.append(Step(problem, places, list(map(source_of, scalars))))

    def broadcast(
        self,
        outputs: Sequence[Tensor],
        expressions: Sequence[Expression],
        leaves: Leaves,
        counters: Sequence[Sequence[int]] = (),
    ) -> None:
        """Stores element expressions over `leaves`. `counters` are those of BroadcastProblem."""
        inputs, targets = tuple(map(operand, leaves.tensors)), tuple(map(operand, outputs))
        problem = BroadcastProblem(tuple(expressions), inputs, targets, tuple(map(tuple, counters)))
        self.run(problem, leaves.tensors, outputs, leaves.scalars)

    def map(
        self, function: Callable[..., Expression], out: Tensor, *values: Any, counters: Sequence[Sequence[int]] = ()
    ) -> Tensor:
        """`out = function(*values)` by element. Tensors keep their own dtypes, and numbers get that of `out`."""
        leaves, dtype = Leaves(), dtype_of(out.dtype)
        terms = [leaves.read(value, None if isinstance(value, Tensor) else dtype) for value in values]
        self.broadcast([out], [function(*terms)], leaves, counters)
        return out

    def copy(self, out: Tensor, source: Tensor) -> Tensor:
        """Broadcasts and converts `source` into `out`."""
        bits = INTEGER_OF_SIZE.get(out.element_size())
        if out.dtype == source.dtype and bits and not (out.is_conj() or source.is_conj()):
            # Moving bits keeps NaN payloads and denormals, and dtypes of one size share a build.
            self.map(lambda value: value, out.view(bits), source.view(bits))
            return out
        return self.map(lambda value: value, out, source)

    def fill(self, out: Tensor, value: Any) -> Tensor:
        return self.map(lambda number: number, out, value)

    def cast(self, tensor: Tensor, dtype: torch.dtype) -> Tensor:
        """`tensor` itself if it has `dtype`, or else a converted copy."""
        return tensor if tensor.dtype == dtype else self.copy(self.empty_like(tensor, dtype), tensor)

    def contiguous(self, tensor: Tensor, memory_format: torch.memory_format = torch.contiguous_format) -> Tensor:
        if tensor.is_contiguous(memory_format=memory_format):
            return tensor
        return self.copy(self.empty(tensor.shape, tensor.dtype, format_strides(tensor.shape, memory_format)), tensor)

    def reshape(self, tensor: Tensor, shape: Sequence[int]) -> Tensor:
        """A view where the strides allow one, or else a copy."""
        try:
            return tensor.view(tuple(shape))
        except RuntimeError:
            return self.contiguous(tensor).view(tuple(shape))

    def check(self, function: Callable[..., object], *values: Any) -> None:
        """Calls `function` with the scalars' values before each call's launches, so that it can raise or warn.

        That keeps the calls in Python. A test of a number's class needs none: look at its `example`.
        """
        self.checks.append(computed(function, *values).source)

    def draw(self, generator: Scalar | None = None) -> tuple[Scalar, Scalar]:
        """The seed and the offset for one draw of any size, from a generator among the arguments or the default one.

        They go to kernels as they are: the host computes nothing with them.
        """
        first = self._number_count + 2 * len(self.draws)
        self.draws.append(source_of(generator))
        return Scalar(Variable(first)), Scalar(Variable(first + 1))

    def keep_apart(self, written: Tensor, other: Tensor) -> None:
        """Refuses calls in which two arguments overlap at all. Otherwise they may be the very same view."""
        self.kept_apart.add((self.place(written)[0], self.place(other)[0]))

    def resize(self, out: Tensor, shape: Sequence[int], strides: Sequence[int] | None = None) -> Tensor:
        """An `out=` argument with the result's shape."""
        if out.shape != tuple(shape):
            raise ResizeNeeded(self.place(out)[0], tuple(shape), None if strides is None else tuple(strides))
        return out

    def place(self, view: Tensor) -> Place:
        slot = self._slot_of_storage.get(_storage(view))
        if slot is None:
            raise TypeError("a planner may use only its arguments, tensors from plan.empty, and views of these")
        return slot, (byte_offset(view) - byte_offset(self.slots[slot]) if view.numel() else 0)


def _storage(tensor: Tensor) -> object:
    return tensor.memory if type(tensor) is SymbolicTensor else private.identity(tensor.untyped_storage())
