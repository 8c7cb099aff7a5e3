"""Softmax and log-softmax."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from clgen.errors import ProblemError
from clgen.ir.expressions import Expression, apply, where
from clgen.ir.layout import Array, Operand, Shape
from clgen.kernels.contract import Sample
from clgen.kernels.norm.problem import RowProblem, expected_epilogue, with_epilogue
from clgen.kernels.norm.recipe import Recipe
from clgen.kernels.norm.statistics import Exponentials, Sums

_KINDS = ("softmax", "log_softmax", "safe_softmax")


@dataclass(frozen=True)
class SoftmaxProblem(RowProblem):
    """`output = epilogue(kind(input))` over `dims`. A row of -inf gives NaN, but zeros in "safe_softmax"."""

    input: Operand
    output: Operand
    dims: Shape
    kind: str = "softmax"
    epilogue: Expression | None = None

    def __post_init__(self) -> None:
        if self.kind not in _KINDS:
            raise ProblemError(f"unknown kind of softmax {self.kind!r}; choose from {', '.join(_KINDS)}")
        self._check(("output",), epilogue=self.epilogue)

    def _fields(self) -> tuple[Sequence[str], Sequence[str]]:
        return ("input",), ("output",)

    def _operator(self) -> str:
        return self.kind.removeprefix("safe_")

    def _recipes(self) -> Sequence[Recipe]:
        statistic = Exponentials(self._value("input"))
        peak, total = statistic.state
        shifted = self._value("input") - statistic.origin(peak)
        if self.kind == "log_softmax":
            output = shifted - apply("log", total)
        else:
            scale = where(total.equals(0), 0, 1 / total) if self.kind == "safe_softmax" else 1 / total
            output = apply("exp", shifted) * scale
        return [Recipe(self.operands, self.dims, statistic, {}, {"output": with_epilogue(self.epilogue, output)})]

    def _expected(self, values: dict[str, Array], sample: Sample) -> dict[str, Array]:
        peak = values["input"].max(self.dims, keepdims=True, initial=-np.inf)
        shifted = values["input"] - peak
        total = np.exp(shifted).sum(self.dims, keepdims=True)
        output = shifted - np.log(total) if self.kind == "log_softmax" else np.exp(shifted) / total
        if self.kind == "safe_softmax":
            output = np.where(peak == -np.inf, 0, output)
        return {"output": expected_epilogue(self.epilogue, output)}


@dataclass(frozen=True)
class SoftmaxBackwardProblem(RowProblem):
    """The gradient of a softmax, or of a `logarithmic` one, from its `output`."""

    output: Operand
    output_gradient: Operand
    input_gradient: Operand
    dims: Shape
    logarithmic: bool = False

    def __post_init__(self) -> None:
        self._check(("output_gradient", "input_gradient"))

    def sample(self, generator: np.random.Generator) -> Sample:
        shares = generator.uniform(0.1, 1, self.shape)
        shares /= shares.sum(self.dims, keepdims=True)
        return Sample([np.log(shares) if self.logarithmic else shares, generator.standard_normal(self.shape)])

    def _fields(self) -> tuple[Sequence[str], Sequence[str]]:
        return ("output", "output_gradient"), ("input_gradient",)

    def _operator(self) -> str:
        return "log_softmax backward" if self.logarithmic else "softmax backward"

    def _recipes(self) -> Sequence[Recipe]:
        output, gradient = self._value("output"), self._value("output_gradient")
        sums = Sums(gradient if self.logarithmic else gradient * output)
        (total,) = sums.state
        result = gradient - apply("exp", output) * total if self.logarithmic else output * (gradient - total)
        return [Recipe(self.operands, self.dims, sums, {}, {"input_gradient": result})]

    def _expected(self, values: dict[str, Array], sample: Sample) -> dict[str, Array]:
        shares = np.exp(values["output"]) if self.logarithmic else values["output"]
        of_logarithm = values["output_gradient"] * (1 if self.logarithmic else shares)
        return {"input_gradient": of_logarithm - shares * of_logarithm.sum(self.dims, keepdims=True)}
