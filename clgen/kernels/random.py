"""The random family: broadcast, for expressions that draw random numbers."""

import math
from dataclasses import dataclass, replace

import numpy as np

from clgen.errors import ProblemError
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType, Number
from clgen.ir.expressions import counter, element, scalar, substitute
from clgen.ir.expressions import random_distributions as distributions
from clgen.ir.expressions.nodes import operators_in
from clgen.ir.expressions.random import WORDS_PER_BLOCK
from clgen.ir.layout import Operand, dense_strides
from clgen.ir.plan import Plan
from clgen.kernels.broadcast import BroadcastProblem
from clgen.kernels.contract import Family, Problem, Sample
from clgen.kernels.sizing import SMALL
from clgen.kernels.space import Settings

# A random problem's first two scalars are the seed and the offset.
DRAW = distributions.Draw(scalar(0, dtypes.uint64), scalar(1, dtypes.uint64), counter(0).cast(dtypes.uint64))


@dataclass(frozen=True)
class RandomProblem(BroadcastProblem):
    """Expressions over `DRAW`. The one counter is an element's row-major position, whatever the strides."""

    family = "random"

    def __post_init__(self) -> None:
        if self.outputs:
            object.__setattr__(self, "counters", (dense_strides(self.shape),))
        super().__post_init__()
        if self.scalars[:2] != (dtypes.uint64, dtypes.uint64):
            raise ProblemError("the first two scalars of a random problem are its seed and offset, as uint64")

    def default(self, device: DeviceInfo) -> Settings:
        blocks = self._in_blocks()
        return blocks.default(device) if blocks else super().default(device)

    def plan(self, settings: Settings, device: DeviceInfo) -> Plan:
        blocks = self._in_blocks() if int(settings["vector_width"]) > 1 else None
        return blocks.plan(settings, device) if blocks else super().plan(settings, device)

    def sample(self, generator: np.random.Generator) -> Sample:
        sample = super().sample(generator)
        scalars: list[Number] = generator.integers(0, 2**64, 2, dtype=np.uint64).tolist()
        # A valid probability, then a bound above it. Products with their difference are exact, so that a fused
        # multiply-add cannot carry a value over that bound.
        for index, dtype in enumerate(self.scalars[2:]):
            scalars.append(0.25 + index / 2 if dtype.is_inexact else sample.scalars[2 + index])
        return replace(sample, scalars=scalars)

    def _name(self) -> str:
        kind = "masked" if self.inputs and len(self.outputs) > 1 else "mapped" if self.inputs else "drawn"
        functions = [name for name in ("log", "cospi", "exp", "tan") if name in operators_in(self.expressions)]
        return "+".join([kind, *functions])

    def _in_blocks(self) -> BroadcastProblem | None:
        """The same values, with the innermost axis split into Philox's blocks and their words, if it can be.

        The lanes of a vector then visibly ask for one block, and the compiler computes it once instead of four times.
        """
        *outer, inner = self._axes()
        if math.prod(self.shape) < SMALL or inner.stride("counter0") != 1 or inner.size % WORDS_PER_BLOCK:
            return None
        axes = [*outer, inner.in_steps_of(WORDS_PER_BLOCK)]
        shape = (*(axis.size for axis in axes), WORDS_PER_BLOCK)
        operands = tuple(
            replace(operand, shape=shape, strides=(*(axis.stride(name) for axis in axes), inner.stride(name)))
            for name, operand in self._operands().items()
        )
        block = (*(axis.stride("counter0") // WORDS_PER_BLOCK for axis in axes), 0)
        word = (*(0 for _ in axes), 1)
        position = (counter(0) * WORDS_PER_BLOCK) | (counter(1) & WORDS_PER_BLOCK - 1)
        expressions = tuple(substitute(self.expressions, {counter(0): position}))
        return BroadcastProblem(expressions, operands[: len(self.inputs)], operands[len(self.inputs) :], (block, word))


def _problems(flat: Operand, other: Operand) -> dict[str, Problem]:
    dtype = flat.dtype
    first, second = (scalar(index, dtype) for index in (2, 3))
    low, count = (scalar(index, dtypes.uint64) for index in (2, 3))
    dropout = distributions.dropout(DRAW, element(0, dtype), scalar(2, dtypes.float32), second)
    return {
        "dropout": RandomProblem(dropout, (flat,), (flat, replace(flat, dtype=dtypes.bool_))),
        "normal": RandomProblem((distributions.normal(DRAW, dtype, first, second),), (), (flat,)),
        "uniform": RandomProblem((distributions.uniform(DRAW, dtype, first, second),), (), (other,)),
        "randint": RandomProblem((distributions.integers(DRAW, dtype, low, count),), (), (other,)),
    }


def _examples(dtype: DType) -> dict[str, Problem]:
    return _problems(Operand.dense(dtype, (SMALL + 12,)), Operand(dtype, (3, 5, 12), (2, 7, 41), aligned=False))


def _workloads(dtype: DType, device: DeviceInfo) -> list[Problem]:
    activations = Operand.dense(dtype, (2 if device.is_cpu else 8, 512, 768))
    problems = _problems(activations, activations)
    return [problems["dropout"], problems["normal"]]


FAMILY = Family("random", (RandomProblem,), _examples, _workloads, dtypes.FLOATS)
