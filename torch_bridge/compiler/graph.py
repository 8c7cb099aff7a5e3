"""A graph as a row of parts: segments that are replayed, and between them operators that run as in eager mode."""

import itertools
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch.fx import GraphModule, Node

from torch_bridge.compiler import explanation, literals, offsets
from torch_bridge.compiler.collection import NotCollected
from torch_bridge.compiler.operations import Operation
from torch_bridge.compiler.segment import EagerSegment, Segment

_numbers = itertools.count()


@dataclass(frozen=True)
class _Part:
    segment: EagerSegment
    released: Sequence[int]  # the values that no later part needs


class Graph:
    """Which operators cannot be collected shows only when they are tried, so the parts are split as they run."""

    def __init__(self, module: GraphModule, kind: str) -> None:
        literals.upload_once(module)
        first = offsets.move_to_device(module.graph)
        nodes = list(module.graph.nodes)
        positions = {node: position for position, node in enumerate(nodes)}
        self._name = f"graph {next(_numbers)} ({kind})"
        self._blank: list[Any] = [None] * len(nodes)
        self._arguments = [positions[node] for node in nodes if node.op == "placeholder"]
        operations = [Operation(node, module, positions) for node in nodes if node.op not in ("placeholder", "output")]
        for operation in operations:
            if operation.is_attribute:
                self._blank[operation.result] = operation(())
        self._constants = {
            operation.result: literals.values_of(nodes[operation.result], self._blank[operation.result])
            for operation in operations
            if operation.is_attribute
        }
        self._results = []
        for result in nodes[-1].args[0]:
            self._results.append(positions[result] if isinstance(result, Node) else len(self._blank))
            self._blank += [] if isinstance(result, Node) else [result]
        self._lock = threading.Lock()
        calls = [operation for operation in operations if not operation.is_attribute]
        self._parts = self._split(calls, self._results, lambda it: nodes[it.result] in first or not it.may_be_collected)

    def run(self, arguments: list[Any]) -> list[Any]:
        """Empties `arguments`."""
        values = self._blank.copy()
        for position, value in zip(self._arguments, arguments, strict=True):
            values[position] = value
        value = None
        arguments.clear()
        pending = self._parts[::-1]
        while pending:
            part = pending.pop()
            segment = part.segment
            inputs = [values[position] for position in segment.inputs]
            try:
                run = segment.runner(inputs)
            except NotCollected as failure:
                pending += self._replace(part, failure)[::-1]
                continue
            for position in part.released:
                values[position] = None
            for position, value in zip(segment.outputs, run(inputs), strict=True):
                values[position] = value
        return [values[position] for position in self._results]

    def _replace(self, part: _Part, failure: NotCollected) -> list[_Part]:
        explanation.note_eager(self._name, failure.reasons)
        segment = part.segment
        needed = {*segment.outputs, *segment.inputs} - set(part.released)
        pieces = self._split(segment.operations, needed, failure.reasons.__contains__)
        with self._lock:
            self._parts = [new for old in self._parts for new in (pieces if old is part else [old])]
        return pieces

    def _split(self, operations: Sequence[Operation], needed_later: Any, is_eager: Any) -> list[_Part]:
        eager: set[int] = set()
        for operation in operations:
            if is_eager(operation) or (operation.is_item and operation.operands[0] in eager):
                eager.add(operation.result)
        groups = [(key, list(group)) for key, group in itertools.groupby(operations, lambda it: it.result in eager)]
        parts, needed = [], set(needed_later)
        for runs_eagerly, group in reversed(groups):
            outputs = [operation.result for operation in group if operation.result in needed]
            segment = (EagerSegment if runs_eagerly else Segment)(self._name, group, outputs, self._constants)
            parts.append(_Part(segment, [position for position in segment.inputs if position not in needed]))
            needed.update(segment.inputs)
        return parts[::-1]
