"""A stretch of a graph, and its command list for each set of input shapes."""

import functools
import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from clgen.ir.cache import BoundedCache
from torch_bridge.compat import library, private
from torch_bridge.compiler import explanation, passes
from torch_bridge.compiler.collection import Constants, collect, is_plain
from torch_bridge.compiler.lowering import lower
from torch_bridge.compiler.operations import Operation
from torch_bridge.device import state
from torch_bridge.device.tensors import PLAIN_TENSORS
from torch_bridge.dispatch import cache
from torch_bridge.dispatch.replay import Replay
from torch_bridge.dispatch.signature import as_word, scan
from torch_bridge.native.encoding import Origin
from torch_bridge.native.library import front
from torch_bridge.operators import precision

Runner = Callable[[list[Any]], Sequence[Any]]

# Planning costs as much as many eager runs. So after this many sets of shapes, a new one must come twice to get a plan.
PLANNED_AT_FIRST_SIGHT = 8

_PLAIN = PLAIN_TENSORS | {type(None)}
_serial_numbers = itertools.count()


class EagerSegment:
    def __init__(
        self, name: str, operations: Sequence[Operation], outputs: Sequence[int], constants: Constants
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
        with private.without_autocast():  # the graph has its casts
            for operation, last_used in zip(self.operations, self._last_used, strict=True):
                values[operation.result] = operation(values)
                for position in last_used:
                    del values[position]
        return [values[position] for position in self.outputs]


class _Roles(NamedTuple):
    """Positions among a segment's inputs."""

    tensors: list[int]  # on the device, or None
    carriers: list[int]  # integers on the host that hand a draw on
    numbers: list[int]


class Segment(EagerSegment):
    def __init__(
        self, name: str, operations: Sequence[Operation], outputs: Sequence[int], constants: Constants
    ) -> None:
        super().__init__(name, operations, outputs, constants)
        self._reads_strides = any(operation.reads_strides for operation in operations)
        self._serial_number, self._plan_count = next(_serial_numbers), 0
        self._seen: BoundedCache[Hashable, bool] = BoundedCache(1024)
        self._roles: _Roles | None = None

    def runner(self, inputs: list[Any]) -> Runner:
        """Raises NotCollected if the segment must be split."""
        roles = self._roles = self._roles or self._find_roles(inputs)
        tensors, carriers, numbers = ([inputs[position] for position in positions] for positions in roles)
        # Dynamo has traced any `__torch_function__`, such as that of bitsandbytes' parameters.
        if not all(map(library.reaches_kernels, set(map(type, tensors)) - _PLAIN)) or state.collector():
            return self.run_eagerly
        with private.without_torch_function():
            if self._reads_strides:
                numbers += [
                    (each.storage_offset(), each.untyped_storage().nbytes()) for each in tensors if each is not None
                ]
            rest = repr((self._serial_number, numbers))
            if front and private.native_call("find_graph")(tensors, carriers, rest):
                return _replay_natively
            return self._python_runner(inputs, [(0, tensors), (1, carriers), (2, rest)])

    def _python_runner(self, inputs: list[Any], arguments: list[tuple[int, Any]]) -> Runner:
        key: list[Any] = list(_settings())
        tensors: list[Tensor] = []
        addresses: list[int] = []
        numbers: list[Any] = []
        scan(arguments, {1: as_word}, key, tensors, addresses, numbers)
        frozen = (*key, any(map(Tensor.is_neg, tensors)))
        if (replay := cache.replays.get(frozen)) is None:
            if self._plan_count >= PLANNED_AT_FIRST_SIGHT and not self._seen.get(frozen):
                self._seen.keep(frozen, True)
                return self.run_eagerly
            replay = cache.replays.keep(frozen, self._compile(inputs))
        if not replay.serves(addresses):
            return self.run_eagerly
        return functools.partial(_replay, replay, tensors, addresses, numbers)

    def _compile(self, inputs: list[Any]) -> Replay:
        assert self._roles
        values, carriers = dict(zip(self.inputs, inputs, strict=True)), [self.inputs[at] for at in self._roles.carriers]
        state.device()
        collected = collect(self.operations, values, self.constants, carriers, self.outputs, self._reads_strides)
        commands = lower(collected, passes.optimize(collected.steps, collected.visible))
        explanation.note_compiled(self.name, collected, commands)
        self._plan_count += 1
        return Replay(commands)

    def _find_roles(self, inputs: list[Any]) -> _Roles:
        """Any other input is a constant, or makes the segment split."""
        roles = _Roles([], [], [])
        computed_with = {at for each in self.operations for at in each.operands if at not in each.carriers}
        for position, (operand, value) in enumerate(zip(self.inputs, inputs, strict=True)):
            if value is None or (isinstance(value, Tensor) and value.device.type == state.DEVICE_TYPE):
                roles.tensors.append(position)
            elif is_plain(value):
                roles.numbers.append(position)
            elif operand not in computed_with and isinstance(value, Tensor) and value.is_cpu and not value.dim():
                roles.carriers.append(position)
        return roles


def _replay_natively(inputs: list[Any]) -> Any:
    inputs.clear()
    return private.native_call("replay_graph")()


def _replay(replay: Replay, tensors: list[Tensor], addresses: list[int], numbers: list[Any], inputs: list[Any]) -> Any:
    inputs.clear()
    origins = [Origin(1, item, (-math.inf, math.inf)) for item in range(len(numbers))]
    try:
        with private.without_torch_function():
            results = replay.run(tensors, addresses, numbers)
    finally:
        tensors.clear()
    if front and (description := replay.encoded(addresses, numbers, origins, None)):
        front.learn_graph(description)
    return results


def _settings() -> tuple[Any, ...]:
    """The global state that planners read."""
    return precision.of_products(), precision.of_convolutions(), private.is_deterministic(), torch.get_default_dtype()
