"""Tells a wrong element from one that no arithmetic gets right.

A recorded expression may divide by a sum. Among millions of random elements some lie so near that pole that one fused
multiply-add changes their leading digits, and the settings are not to blame for those.
"""

from collections.abc import Sequence
from dataclasses import fields, is_dataclass, replace
from functools import cached_property

import numpy as np

from clgen.ir.expressions import Expression
from clgen.ir.expressions.evaluation import convert, widen
from clgen.ir.layout import Array, Operand
from clgen.selection.trial import Trial

_NUDGE = 32  # epsilons, by which an input moves at most
_NUDGES = 2  # each goes both ways, so that one of them crosses a pole that is in reach
_RARE = 0.02  # of an output's elements; more than this is no matter of chance


class Conditioning:
    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        # Without an expression a sample is well conditioned by design, and its floats may stand for indices.
        self._may_excuse = trial.problem.roundings > 0 and _computes(trial.problem)

    def excused(self, index: int, actual: Array, rounding: float) -> Array:
        """Marks the elements of an output that miss the tolerance, by less than nudging the inputs moves them."""
        missed = self._trial.misses(index, actual, rounding)
        excused: Array = np.zeros(missed.shape, bool)
        if not (self._may_excuse and 0 < np.count_nonzero(missed) <= max(_RARE * missed.size, 1)):
            return excused
        actual, expected = widen(actual), widen(self._trial.expected[index])
        with np.errstate(all="ignore"):
            for outputs in self._nudged_outputs:
                nudged = widen(convert(outputs[index], self._trial.problem.outputs[index].dtype))
                crosses_alike = (np.isnan(actual) != np.isnan(expected)) & (np.isnan(actual) == np.isnan(nudged))
                excused |= (abs(actual - expected) <= abs(nudged - expected)) | crosses_alike
        return missed & excused

    @cached_property
    def _nudged_outputs(self) -> list[Sequence[Array]]:
        return [self._outputs_after(seed, sign) for seed in range(_NUDGES) for sign in (1, -1)]

    def _outputs_after(self, seed: int, sign: int) -> Sequence[Array]:
        problem, sample, generator = self._trial.problem, self._trial.sample, np.random.default_rng(seed)

        def nudged(values: Array, operand: Operand) -> Array:
            if not (dtype := operand.dtype.compute).is_inexact:
                return values
            noise = sign * generator.uniform(-_NUDGE, _NUDGE, values.shape) * dtype.epsilon
            wide = widen(values)
            return convert(np.multiply(wide, 1 + noise, out=wide.copy(), where=np.isfinite(wide)), dtype)

        inputs = [nudged(*pair) for pair in zip(sample.inputs, problem.inputs, strict=True)]
        updated = {at: nudged(values, problem.outputs[at]) for at, values in sample.updated.items()}
        return problem.reference(replace(sample, inputs=inputs, updated=updated))


def _computes(value: object) -> bool:
    """Whether a problem, or a field of one, holds an expression that is more than a leaf."""
    if isinstance(value, Expression):
        return bool(value.operands)
    if is_dataclass(value):
        return any(_computes(getattr(value, field.name)) for field in fields(value))
    return isinstance(value, tuple) and any(map(_computes, value))
