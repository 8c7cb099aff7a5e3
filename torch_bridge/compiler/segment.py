"""A stretch of a graph, and its compiled form for each set of input shapes."""

import functools
import operator
import threading
from collections.abc import Callable, Container, Hashable, Sequence
from typing import Any

import torch
from torch import Tensor

from clgen.ir.layout import ALIGNMENT
from torch_bridge.compiler import explanation, passes
from torch_bridge.compiler.collection import collect, is_on_device, is_plain
from torch_bridge.compiler.compiled import Compiled
from torch_bridge.compiler.operations import Operation
from torch_bridge.dispatch import launching
from torch_bridge.dispatch.descriptions import alike_test
from torch_bridge.operators import precision

Runner = Callable[[list[Any]], Sequence[Any]]

# Planning costs as much as many eager runs. So after this many sets of shapes, a new one must come twice to get a plan.
PLANNED_AT_FIRST_SIGHT = 8
MOST_PLANS = 64

_collecting = threading.RLock()  # collection borrows the default generator


class EagerSegment:
    def __init__(
        self, name: str, operations: Sequence[Operation], outputs: Sequence[int], constants: Container[int]
    ) -> None:
        self.name, self.operations, self.outputs, self.constants = name, operations, outputs, constants
        own = {operation.result for operation in operations}
        last_users = {operand: operation for operation in operations for operand in operation.operands}
        self.inputs = [operand for operand in last_users if operand not in own]
        kept = set(outputs)
        self._last_used = [
            [operand for operand in operation.operands if last_users[operand] is operation and operand not in kept]
            for operation in operations
        ]

    def runner(self, inputs: list[Any]) -> Runner:
        """What turns these inputs into the outputs. It empties the list."""
        return self.run_eagerly

    def run_eagerly(self, inputs: list[Any]) -> list[Any]:
        values = dict(zip(self.inputs, inputs, strict=True))
        inputs.clear()
        with torch._C._DisableAutocast():  # the graph has its casts
            for operation, last_used in zip(self.operations, self._last_used, strict=True):
                values[operation.result] = operation(values)
                for position in last_used:
                    del values[position]
        return [values[position] for position in self.outputs]


class Segment(EagerSegment):
    def __init__(
        self, name: str, operations: Sequence[Operation], outputs: Sequence[int], constants: Container[int]
    ) -> None:
        super().__init__(name, operations, outputs, constants)
        self._reads_strides = any(operation.reads_strides for operation in operations)
        self._plans: dict[Hashable, Compiled] = {}
        self._seen: dict[Hashable, None] = {}
        self._latest: tuple[Callable[[list[Any]], bool], Runner] = (lambda inputs: False), self.run_eagerly
        self._generation = launching.generation

    def runner(self, inputs: list[Any]) -> Runner:
        """Raises NotCollected if the segment must be split."""
        fits, latest = self._latest
        if fits(inputs):
            return latest
        key = _settings(), *map(self._describe, inputs)
        with _collecting:
            if self._generation != launching.generation:
                self._generation, self._plans, self._seen = launching.generation, {}, {}
            compiled = self._plans.pop(key, None)
            if compiled is None:
                if len(self._plans) >= PLANNED_AT_FIRST_SIGHT and key not in self._seen:
                    launching.remember(self._seen, key, None)
                    return self.run_eagerly
                compiled = self._compile(inputs)
            self._plans[key] = compiled
            if len(self._plans) > MOST_PLANS:
                del self._plans[next(iter(self._plans))]
        self._latest = self._quick_test(inputs), compiled.run
        return compiled.run

    def _compile(self, inputs: list[Any]) -> Compiled:
        values = dict(zip(self.inputs, inputs, strict=True))
        collected = collect(self.operations, values, self.constants, self.outputs, self._reads_strides)
        steps = passes.optimize(collected.steps, collected.visible)
        compiled = Compiled(collected, steps, self.run_eagerly)
        explanation.note_compiled(self.name, collected, steps, compiled.plans, compiled.workspace_bytes)
        return compiled

    def _describe(self, value: Any) -> Hashable:
        if is_on_device(value):
            if self._reads_strides:
                place: Hashable = value.storage_offset(), value.untyped_storage().nbytes()
            else:
                place = value.data_ptr() % ALIGNMENT
            return value.dtype, value.shape, value.stride(), place
        return repr(value) if is_plain(value) else type(value).__name__

    def _quick_test(self, inputs: list[Any]) -> Callable[[list[Any]], bool]:
        """Recognises the usual case, another call like this one, without a step of Python for each tensor."""
        tensors = [value for value in inputs if is_on_device(value)]
        if self._reads_strides or _is_misaligned(tensors):
            return lambda inputs: False
        here = [position for position, value in enumerate(inputs) if is_on_device(value)]
        others = [(position, self._describe(value)) for position, value in enumerate(inputs) if not is_on_device(value)]
        check, settings, describe = alike_test(tensors), _settings(), self._describe

        def fits(inputs: list[Any]) -> bool:
            if others and any(describe(inputs[position]) != described for position, described in others):
                return False
            tensors = [inputs[position] for position in here] if others else inputs
            return check(*tensors) and settings == _settings() and not _is_misaligned(tensors)

        return fits


def _is_misaligned(tensors: Sequence[Tensor]) -> bool:
    return bool(functools.reduce(operator.or_, map(Tensor.data_ptr, tensors), 0) % ALIGNMENT)


def _settings() -> Hashable:
    """The global state that planners read."""
    return (
        launching.generation,
        precision.of_products(),
        precision.of_convolutions(),
        torch._C._get_deterministic_algorithms(),
        torch.get_default_dtype(),
    )
