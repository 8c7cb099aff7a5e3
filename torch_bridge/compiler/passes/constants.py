"""Element-wise steps compute a small literal from their elements' coordinates, instead of loading it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from clgen.ir import dtypes
from clgen.ir.dtypes import DType
from clgen.ir.expressions import Expression, constant, counter, element, substitute
from torch_bridge.compiler.passes.formulas import Formula, formula_of, select
from torch_bridge.compiler.steps import Schedule

_MOST_CHOICES = 4  # a longer chain of selections costs more than a load


def inline(schedule: Schedule) -> None:
    for step in schedule:
        if not (before := formula_of(step)) or before.draws:
            continue
        formula = before
        for index in range(len(formula.reads)):
            formula = _computing(formula, index) or formula
        # Without a counter that never moves, such as that of `arange(1)`, a step can join more others.
        still = {counter(at): constant(0, dtypes.int64) for at, each in enumerate(formula.counters) if not any(each)}
        if still or formula is not before:
            formula = replace(formula, roots=tuple(substitute(formula.roots, still))).keeping(
                range(len(formula.writes))
            )
            if formula.fits_a_kernel:
                schedule.replace([step], formula.as_step(step.origins), step.position)


def _computing(formula: Formula, index: int) -> Formula | None:
    read = formula.reads[index]
    dtype, weights = read.operand.dtype, read.operand.strides
    if read.buffer.values is None or dtype is not read.buffer.dtype or not read.operand.size:
        return None
    values = read.buffer.values[read.offset // dtype.itemsize : read.end // dtype.itemsize]
    position = counter(len(formula.counters))
    if len(values) > 1 and (step := _common_difference(values, dtype)):
        weights = tuple(weight * step for weight in weights)
        value: Expression = (position + values[0] if values[0] else position).cast(dtype.compute)
    elif len(values) <= _MOST_CHOICES:
        value = select(position, [constant(each, dtype) for each in values])
    else:
        return None
    roots = substitute(formula.roots, {element(index, dtype): value})
    return replace(formula, roots=tuple(roots), counters=(*formula.counters, weights))


def _common_difference(values: Sequence[Any], dtype: DType) -> int | None:
    """Only that of small rising integers, which a counter's weights can hold."""
    if not dtype.is_integer or max(map(abs, values)) >= 2**24:
        return None
    step = values[1] - values[0]
    return step if step > 0 and list(values) == list(range(values[0], values[-1] + 1, step)) else None
