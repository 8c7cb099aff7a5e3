"""A planned function for one tensor as a function of lists, whose rows share launches."""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, get_default_dtype

from clgen.runtime.memory import OFFSET_BITS
from torch_bridge.device import state
from torch_bridge.device.tensors import factory, span_bytes
from torch_bridge.dispatch import launching
from torch_bridge.dispatch.calls import Planned, trace
from torch_bridge.dispatch.descriptions import describe, token_of
from torch_bridge.dispatch.merging import Form, form_of
from torch_bridge.dispatch.outputs import writes_lie_apart
from torch_bridge.dispatch.planner import Planner
from torch_bridge.dispatch.scalars import NUMBERS


def listwise(single: Planned, elsewhere: Callable[..., Any] | None = None) -> Callable[..., list[Any]]:
    """Calls `single` on each row of the lists among the arguments. Other arguments are the same for all rows.

    `single` must return one new tensor, or write in place; then the results are None.
    `elsewhere` serves the rows that have a tensor on another device.
    """
    run_time = single.run_time

    def call(*arguments: Any) -> list[Any]:
        if launching.current_diversion():
            # The compiler fuses each row with what comes before and after it, and then batches the rows itself.
            lists = [value for value in arguments if isinstance(value, list)]
            return [single(*_row(arguments, row)) for row, _ in enumerate(zip(*lists, strict=True))]
        key: list[Any] = [call, get_default_dtype()]
        addresses: list[int] = []
        numbers: list[Any] = []
        for position, value in enumerate(arguments):
            if isinstance(value, list) and not (value and isinstance(value[0], Tensor)):
                key.append(tuple(map(type, value)))
                numbers.append(value)
            elif isinstance(value, list):
                key.append(token_of(value))
                addresses += map(Tensor.data_ptr, value)
            elif not isinstance(value, Tensor):
                is_run_time = position in run_time and type(value) in NUMBERS
                key.append(type(value) if is_run_time else repr(value))
                numbers += [value] * is_run_time
            elif _is_number(value):
                key.append(value.dtype)
                numbers.append(value.item())
            else:
                key.append((Tensor, describe([value])))
                addresses.append(value.data_ptr())
        program = launching.programs.get(frozen := tuple(key))
        if program is None:
            program = _Program(single, elsewhere or single, arguments)
            launching.remember(launching.programs, frozen, program)
        return program.run(arguments, addresses, numbers)

    return call


def _is_number(tensor: Tensor) -> bool:
    return tensor.is_cpu and not tensor.dim()


def _row(arguments: Sequence[Any], row: int) -> list[Any]:
    return [value[row] if isinstance(value, list) else value for value in arguments]


@dataclass
class _Group:
    """Rows of one form. `plan` is that of the first, and the rest differ from it only in their sizes."""

    plan: Planner
    rows: list[int] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    makers: list[Callable[[], Tensor]] = field(default_factory=list)


class _Program:
    """The launches for lists of given dtypes, shapes and strides."""

    def __init__(self, single: Planned, elsewhere: Callable[..., Any], arguments: Sequence[Any]) -> None:
        lists = [value for value in arguments if isinstance(value, list)]
        self._length = len(lists[0])
        for other in lists:
            if len(other) != self._length:
                raise RuntimeError(
                    f"Tensor lists must have the same number of tensors, got {self._length} and {len(other)}"
                )
        self._lists_numbers = any(other and not isinstance(other[0], Tensor) for other in lists)
        # A row's plan has a slot for each of these.
        columns = [
            value if isinstance(value, list) else [value]
            for value in arguments
            if (isinstance(value, list) and value and isinstance(value[0], Tensor))
            or (isinstance(value, Tensor) and not _is_number(value))
        ]
        shared = {slot for slot, column in enumerate(columns) if not any(column is other for other in lists)}
        groups: dict[tuple[Form, tuple[type, ...]], _Group] = {}
        traced: dict[Any, tuple[Planner, Form | None]] = {}
        self._kernels: list[Callable[..., Any]] = []
        for row in range(self._length):
            values = _row(arguments, row)
            tensors = [column[0 if slot in shared else row] for slot, column in enumerate(columns)]
            is_here = all(tensor.device == state.torch_device() for tensor in tensors)
            self._kernels.append(single if is_here else elsewhere)
            if not is_here:
                continue
            key = describe(tensors), tuple(type(value) for value in values if type(value) in NUMBERS)
            if key not in traced:
                plan, _ = trace(single.planner, single.run_time, values, {})
                traced[key] = plan, form_of(plan, shared)
            plan, form = traced[key]
            if form is not None:
                group = groups.setdefault((form, key[1]), _Group(plan))
                group.rows.append(row)
                group.sizes.append(plan.steps[0].problem.outputs[0].size)
                made = plan.slots[plan.argument_count :]
                group.makers += [factory(tuple(tensor.shape), tensor.stride(), tensor.dtype) for tensor in made]
        self._prepare(groups.items(), columns)
        written = {slot for plan, _ in traced.values() for slot in plan.written}
        self._are_apart = _overlap_test(columns, written, shared) if written else None

    def _prepare(self, groups: Iterable[tuple[tuple[Form, Any], _Group]], columns: Sequence[Sequence[Tensor]]) -> None:
        *starts, end = itertools.accumulate(map(len, columns), initial=0)
        self._steps, merged = [], set()
        for (form, _), group in groups:
            places: list[int] = []
            for slot, is_shared in form.slots:
                if slot >= len(columns):
                    places += range(end, end := end + len(group.rows))
                else:
                    places += [starts[slot]] if is_shared else [starts[slot] + row for row in group.rows]
            self._steps.append((group, launching.prepare(form.problem(group.sizes, self._lists_numbers)), places))
            merged.update(group.rows)
        self._alone = [row for row in range(self._length) if row not in merged]

    def run(self, arguments: Sequence[Any], addresses: list[int], numbers: list[Any]) -> list[Any]:
        if self._are_apart and not self._are_apart(tuple(addresses)):
            return [kernel(*_row(arguments, row)) for row, kernel in enumerate(self._kernels)]
        results: list[Any] = [None] * self._length
        if self._lists_numbers:
            columns = [value if isinstance(value, list) else [value] * self._length for value in numbers]
            numbers = list(zip(*columns, strict=True))
        for group, launch, places in self._steps:
            rows = [numbers[row] for row in group.rows] if self._lists_numbers else [numbers]
            for check in group.plan.checks:
                for row_numbers in rows:
                    check(row_numbers)
            for row, make in zip(group.rows, group.makers, strict=False):
                results[row] = made = make()
                addresses.append(made.data_ptr())
            scalars = [read(row_numbers) for read in group.plan.steps[0].scalars for row_numbers in rows]
            launch([addresses[place] for place in places], scalars)
        for row in self._alone:
            results[row] = self._kernels[row](*_row(arguments, row))
        return results


def _overlap_test(
    columns: Sequence[Sequence[Tensor]], written: set[int], shared: set[int]
) -> Callable[[tuple[int, ...]], bool]:
    """Tells from a call's addresses whether the order of the rows is free: nothing overlaps what is written."""
    facts = [
        (span_bytes(tensor), slot in written, -1 if slot in shared else row, tensor.stride())
        for slot, column in enumerate(columns)
        for row, tensor in enumerate(column)
    ]

    is_output = [is_written for _, is_written, *_ in facts]
    is_input = [not is_written for is_written in is_output]

    @functools.lru_cache(maxsize=8)
    def are_apart(addresses: tuple[int, ...]) -> bool:
        buffers = [address >> OFFSET_BITS for address in addresses]
        outputs = set(itertools.compress(buffers, is_output))
        if len(outputs) == sum(is_output) and outputs.isdisjoint(itertools.compress(buffers, is_input)):
            return True  # the usual case, which spares an optimizer's step the sorting
        # Within a row, the very same view may be both read and written.
        views: dict[tuple[Any, ...], bool] = {}
        for address, (size, is_written, *identity) in zip(addresses, facts, strict=True):
            if size:
                view = address, address + size, *identity
                views[view] = is_written or views.get(view, False)
        return writes_lie_apart((start, end, is_written) for (start, end, *_), is_written in views.items())

    return are_apart
