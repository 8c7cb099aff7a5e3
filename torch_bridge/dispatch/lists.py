"""A planned function for one tensor as a function of lists, whose rows share launches."""

import functools
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from clgen.runtime.commands import Computed, Place, Variable
from torch_bridge.device import state
from torch_bridge.device.tensors import span_bytes
from torch_bridge.dispatch.calls import Planned, cached
from torch_bridge.dispatch.merging import Form, form_of
from torch_bridge.dispatch.outputs import writes_lie_apart
from torch_bridge.dispatch.planner import Planner, Step
from torch_bridge.dispatch.scalars import Scalar, class_of


def listwise(
    single: Planned,
    changed: Callable[..., Iterable[Tensor]] | None = None,
    columns: Callable[..., Sequence[Any]] = lambda *arguments, **keywords: (*arguments, *keywords.values()),
    elsewhere: Callable[..., Any] | None = None,
) -> Planned:
    """Calls `single` on each row of the lists among the arguments. Other arguments are the same for all rows.

    `single` returns one new tensor, or else `changed` picks from the arguments the tensors that it writes in place.
    `columns` turns the arguments into those of `single`, whose run-time numbers have the same names and positions.
    `elsewhere` serves the rows that have a tensor on another device.
    """

    def planner(plan: Planner, *arguments: Any, **named: Any) -> list[Tensor] | None:
        results = plan_rows(plan, single, columns(*arguments, **named))
        if changed:
            plan.bumps += (plan.place(tensor)[0] for tensor in changed(*arguments, **named))
        return None if changed else results

    def is_here(values: Sequence[Any]) -> bool:
        return all(
            tensor.device == state.torch_device() or (at in single.run_time and tensor.is_cpu and not tensor.dim())
            for at, tensor in enumerate(values)
            if isinstance(tensor, Tensor)
        )

    def row_by_row(*arguments: Any, **named: Any) -> list[Tensor] | None:
        results = [
            (single if is_here(row) else elsewhere or single)(*row) for row in _rows(columns(*arguments, **named))
        ]
        if changed:
            torch.autograd.graph.increment_version(list(changed(*arguments, **named)))
        return None if changed else results

    def before(*arguments: Any, **named: Any) -> Any:
        # The compiler fuses each row with what comes before and after it, and then batches the rows itself.
        if state.collector() or not all(map(is_here, _rows(columns(*arguments, **named)))):
            return row_by_row(*arguments, **named)
        return NotImplemented

    return cached(planner, single.run_time, before=before, instead=row_by_row, takes_float8=single.takes_float8)


def _rows(columns: Sequence[Any]) -> list[list[Any]]:
    length, *others = (len(column) for column in columns if isinstance(column, list))
    for other in others:
        if other != length:
            raise RuntimeError(f"Tensor lists must have the same number of tensors, got {length} and {other}")
    return [[column[row] if isinstance(column, list) else column for column in columns] for row in range(length)]


@dataclass
class _Row:
    """The plan of a row like this one, and what its slots and variables are in the plan of the whole call."""

    plan: Planner
    slots: list[int]
    variables: Mapping[Variable, Any]

    def place(self, place: Place) -> Place:
        return self.slots[place[0]], place[1]

    def source(self, source: Any) -> Any:
        if type(source) is Computed:
            return Computed(source.function, tuple(map(self.source, source.operands)))
        return self.variables[source] if type(source) is Variable else source


def plan_rows(plan: Planner, single: Planned, columns: Sequence[Any]) -> list[Any]:
    """Adds the steps of all rows to `plan`, and gives their results. Rows that are alike are planned once."""
    tensor_columns = [each for each in columns if isinstance(each[0] if isinstance(each, list) else each, Tensor)]
    lists_numbers = any(isinstance(each, list) and isinstance(each[0], Scalar) for each in columns)
    shared = {plan.place(each)[0] for each in tensor_columns if isinstance(each, Tensor)}
    planned: dict[Hashable, tuple[Planner, Any, list[Any], Form | None]] = {}
    groups: dict[Form, list[_Row]] = {}
    results, spans = [], {}
    for number, values in enumerate(_rows(columns)):
        tensors = [value for value in values if isinstance(value, Tensor)]
        sources = [value.source for value in values if isinstance(value, Scalar)]
        slots = [plan.place(tensor)[0] for tensor in tensors]
        if (key := tuple(map(_describe, values))) not in planned:
            result = single.planner(own := Planner(tensors), *values)
            form = form_of(own, {at for at, slot in enumerate(slots) if slot in shared})
            planned[key] = own, result, sources, form
        own, result, own_sources, form = planned[key]
        for at, (slot, tensor) in enumerate(zip(slots, tensors, strict=True)):
            spans[slot] = span_bytes(tensor), at in own.written, -1 if slot in shared else number, tensor.stride()
        slots += [plan.place(plan.empty(new.shape, new.dtype, new.stride()))[0] for new in own.slots[len(tensors) :]]
        row = _Row(own, slots, dict(zip(own_sources, sources, strict=True)))
        results.append(None if result is None else plan.slots[slots[own.place(result)[0]]])
        plan.checks += map(row.source, own.checks)
        if form:
            groups.setdefault(form, []).append(row)
        else:
            for step in own.steps:
                plan.steps.append(
                    Step(step.problem, list(map(row.place, step.places)), list(map(row.source, step.scalars)))
                )
    plan.steps += (_merged(form, rows, lists_numbers) for form, rows in groups.items())
    if any(is_written for _, is_written, *_ in spans.values()):
        plan.allows_aliasing = functools.lru_cache(8)(functools.partial(_are_apart, spans))
    return results


def _describe(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.dtype, value.shape, value.stride(), value.storage_offset()
    return (type(value.example), class_of(value.example), value.dtype) if isinstance(value, Scalar) else repr(value)


def _merged(form: Form, rows: Sequence[_Row], lists_numbers: bool) -> Step:
    places = [(row.slots[slot], 0) for slot, is_shared in form.slots for row in (rows[:1] if is_shared else rows)]
    by_row = [list(map(row.source, row.plan.steps[0].scalars)) for row in (rows if lists_numbers else rows[:1])]
    sizes = [row.plan.steps[0].problem.outputs[0].size for row in rows]
    return Step(
        form.problem(sizes, lists_numbers), places, [source for each in zip(*by_row, strict=True) for source in each]
    )


def _are_apart(spans: Mapping[int, tuple[Any, ...]], addresses: Sequence[int]) -> bool:
    """Whether the order of the rows is free. Within a row, the very same view may be both read and written."""
    views: dict[tuple[Any, ...], bool] = {}
    for slot, (size, is_written, *identity) in spans.items():
        if size:
            view = addresses[slot], addresses[slot] + size, *identity
            views[view] = is_written or views.get(view, False)
    return writes_lie_apart((start, end, is_written) for (start, end, *_), is_written in views.items())
