"""Tells a wrong element from one that no arithmetic gets right.

A recorded expression may divide by a sum. Among millions of random elements some lie so near that pole that one fused
multiply-add changes their leading digits, and the settings are not to blame for those.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from clgen.ir.expressions.evaluation import convert, widen
from clgen.ir.layout import Array, Operand
from clgen.selection.trial import Trial

_NUDGE = 32  # epsilons, by which an input moves at most
_NUDGES = 3
_RARE = 0.02  # of an output's elements; more than this is no matter of chance


class Conditioning:
    def __init__(self, trial: Trial) -> None:
        self._trial = trial

    def excused(self, index: int, actual: Array, rounding: float) -> Array:
        """Marks the elements of an output that miss the tolerance, by less than nudging the inputs moves them."""
        actual, expected = widen(actual), widen(self._trial.expected[index])
        with np.errstate(all="ignore"):
            missed = ~np.isclose(actual, expected, *self._trial.tolerance(index, rounding), equal_nan=True)
            if not 0 < np.count_nonzero(missed) <= max(_RARE * missed.size, 1):
                return np.zeros(missed.shape, bool)
            excused: Array = np.zeros(missed.shape, bool)
            for outputs in self._nudged_outputs:
                nudged = widen(convert(outputs[index], self._trial.problem.outputs[index].dtype))
                excused |= (abs(actual - expected) <= abs(nudged - expected)) | (np.isnan(nudged) != np.isnan(expected))
        return missed & excused

    @cached_property
    def _nudged_outputs(self) -> list[list[Array]]:
        problem, sample, generator = self._trial.problem, self._trial.sample, np.random.default_rng(0)

        def nudged(values: Array, operand: Operand) -> Array:
            if not (dtype := operand.dtype.compute).is_inexact:
                return values
            noise = generator.uniform(-_NUDGE, _NUDGE, values.shape) * dtype.epsilon
            wide = widen(values)
            return convert(np.multiply(wide, 1 + noise, out=wide.copy(), where=np.isfinite(wide)), dtype)

        results = []
        for _ in range(_NUDGES):
            inputs = [nudged(*pair) for pair in zip(sample.inputs, problem.inputs, strict=True)]
            updated = {at: nudged(values, problem.outputs[at]) for at, values in sample.updated.items()}
            results.append(list(problem.reference(replace(sample, inputs=inputs, updated=updated))))
        return results
