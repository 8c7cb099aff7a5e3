"""Batch, instance, layer, group and RMS norm: they differ only in `dims` and in the shapes of their parameters."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from clgen.errors import ProblemError
from clgen.ir.dtypes import DType
from clgen.ir.expressions import Expression, apply, scalar
from clgen.ir.expressions.evaluation import widen
from clgen.ir.layout import Array, Operand, Shape
from clgen.kernels.contract import Sample, random_values
from clgen.kernels.norm.problem import RowProblem, expected_epilogue, with_epilogue
from clgen.kernels.norm.recipe import Recipe
from clgen.kernels.norm.statistics import Moments, Statistic, Sums
from clgen.kernels.norm.terms import named

_RUNNING = ("running_mean", "running_variance")


@dataclass(frozen=True)
class NormProblem(RowProblem):
    """`output = epilogue((input - mean) / sqrt(variance + eps) * weight + bias)`, with statistics over `dims`.

    A call's scalars are eps and momentum. In `training`, the statistics are the input's own, and running ones are
    outputs that are updated in place; otherwise the running ones are inputs. RMS norm is not `centered`.
    """

    input: Operand
    output: Operand
    dims: Shape
    weight: Operand | None = None
    bias: Operand | None = None
    mean: Operand | None = None
    inverse_deviation: Operand | None = None
    running_mean: Operand | None = None
    running_variance: Operand | None = None
    training: bool = True
    centered: bool = True
    epilogue: Expression | None = None

    def __post_init__(self) -> None:
        self._check(("output",), ("mean", "inverse_deviation", *_RUNNING), self.epilogue)
        if not self.centered and (self.mean or self.running_mean or self.running_variance):
            raise ProblemError("a norm that is not centered has no mean and no running statistics")
        if not self.training and (self.mean or self.inverse_deviation or len(self._present(_RUNNING)) != 2):
            raise ProblemError("out of training, a norm needs both running statistics and saves none")

    @property
    def scalars(self) -> tuple[DType, ...]:
        return (self.main_dtype.compute,) * 2

    def sample(self, generator: np.random.Generator) -> Sample:
        values = {
            name: widen(random_values(operand.dtype, operand.shape, generator))
            for name, operand in self._present(("input", "weight", "bias", *_RUNNING)).items()
        }
        values["input"] = values["input"] + 1  # a mean near zero has no relative accuracy to check
        if self.running_variance:
            values["running_variance"] = np.abs(values["running_variance"]) + 0.5
        inputs, outputs = (self._present(names) for names in self._fields())
        updated = {index: values[name] for index, name in enumerate(outputs) if name in _RUNNING}
        return Sample([values[name] for name in inputs], (2**-7, 0.25), updated)

    def _fields(self) -> tuple[Sequence[str], Sequence[str]]:
        if self.training:
            return ("input", "weight", "bias"), ("output", "mean", "inverse_deviation", *_RUNNING)
        return ("input", "weight", "bias", *_RUNNING), ("output",)

    def _operator(self) -> str:
        return "frozen norm" if not self.training else "norm" if self.centered else "rms norm"

    def _recipes(self) -> Sequence[Recipe]:
        value = self._value("input")
        length, epsilon, momentum = named("row_length", value.dtype), scalar(0, value.dtype), scalar(1, value.dtype)
        statistic: Statistic | None = None
        results: dict[str, Expression] = {}
        if not self.training:
            deviation, variance = value - self._value("running_mean"), self._value("running_variance")
        elif self.centered:
            statistic = Moments(value)
            _, rough, correction, squares = statistic.state
            deviation, variance = value - rough - correction, squares / length
            results["mean"] = rough + correction
            for name, latest in zip(_RUNNING, (results["mean"], squares / (length - 1)), strict=True):
                if name in self.operands:
                    results[name] = momentum * latest + (1 - momentum) * self._value(name)
        else:
            statistic = Sums(value * value)
            deviation, variance = value, statistic.state[0] / length
        results["inverse_deviation"] = 1 / apply("sqrt", variance + epsilon)
        output = deviation * results["inverse_deviation"]
        if self.weight:
            output *= self._value("weight")
        if self.bias:
            output += self._value("bias")
        results = {name: result for name, result in results.items() if name in self.operands}
        return [Recipe(self.operands, self.dims, statistic, results, {"output": with_epilogue(self.epilogue, output)})]

    def _expected(self, values: dict[str, Array], sample: Sample) -> dict[str, Array]:
        (epsilon, momentum), data = np.real(sample.scalars), values["input"]
        if self.training:
            mean = data.mean(self.dims, keepdims=True) if self.centered else np.zeros(())
            variance = np.square(data - mean).mean(self.dims, keepdims=True)
        else:
            mean, variance = values["running_mean"], values["running_variance"]
        output = (data - mean) / np.sqrt(variance + epsilon) * values.get("weight", 1) + values.get("bias", 0)
        length = math.prod(self.shape[dim] for dim in self.dims)
        return {
            "output": expected_epilogue(self.epilogue, output),
            "mean": mean,
            "inverse_deviation": 1 / np.sqrt(variance + epsilon),
            "running_mean": momentum * mean + (1 - momentum) * values.get("running_mean", 0),
            "running_variance": momentum * variance * length / (length - 1.0 if length > 1 else np.nan)
            + (1 - momentum) * values.get("running_variance", 0),
        }


@dataclass(frozen=True)
class NormBackwardProblem(RowProblem):
    """Any of the three gradients of a NormProblem. Without a `mean`, the norm is not centered.

    After training, give the saved `mean` and `inverse_deviation`. Otherwise give the running statistics as `mean` and
    `variance`. A call's one scalar is eps, which only `variance` needs.
    """

    input: Operand
    output_gradient: Operand
    dims: Shape
    weight: Operand | None = None
    mean: Operand | None = None
    inverse_deviation: Operand | None = None
    variance: Operand | None = None
    input_gradient: Operand | None = None
    weight_gradient: Operand | None = None
    bias_gradient: Operand | None = None

    def __post_init__(self) -> None:
        self._check(("output_gradient", "input_gradient"), ("mean", "inverse_deviation", "variance"))
        if (self.inverse_deviation is None) == (self.variance is None):
            raise ProblemError("the gradient of a norm needs either inverse_deviation or variance")
        shapes = {operand.shape for operand in self._present(("weight", "weight_gradient", "bias_gradient")).values()}
        if len(shapes) > 1:
            raise ProblemError(f"the weight and the parameters' gradients differ in shape: {sorted(shapes)}")

    @property
    def scalars(self) -> tuple[DType, ...]:
        return (self.main_dtype.compute,)

    def sample(self, generator: np.random.Generator) -> Sample:
        values = {
            name: np.abs(drawn) + 0.5 if name in ("inverse_deviation", "variance") else drawn
            for name, drawn in zip(self.operands, super().sample(generator).inputs, strict=False)
        }
        return Sample(list(values.values()), (2**-7,))

    def _fields(self) -> tuple[Sequence[str], Sequence[str]]:
        inputs = ("input", "output_gradient", "weight", "mean", "inverse_deviation", "variance")
        return inputs, ("input_gradient", "weight_gradient", "bias_gradient")

    def _operator(self) -> str:
        return ("frozen norm" if self.variance else "norm" if self.mean else "rms norm") + " backward"

    @property
    def _parameter_dims(self) -> Shape:
        """The dimensions that the parameters broadcast along."""
        parameter = self.weight or self.weight_gradient or self.bias_gradient
        return tuple(dim for dim, size in enumerate(parameter.shape) if size == 1) if parameter else self.dims

    def _recipes(self) -> Sequence[Recipe]:
        value, gradient = self._value("input"), self._value("output_gradient")
        if self.variance:
            scale = 1 / apply("sqrt", self._value("variance") + scalar(0, value.dtype))
        else:
            scale = self._value("inverse_deviation")
        normalized = (value - self._value("mean") if self.mean else value) * scale
        wanted = list(self._present(("weight_gradient", "bias_gradient")))
        # As in batch norm: a row has one weight, and then the same two sums serve all three gradients.
        shares_sums = all(self.shape[dim] == 1 for dim in set(self.dims) ^ set(self._parameter_dims))

        recipes = []
        if self.input_gradient:
            weighted = gradient
            if self.weight and shares_sums:
                scale *= self._value("weight")
            elif self.weight:
                weighted *= self._value("weight")
            sums = Sums(weighted * normalized, weighted) if self.mean or shares_sums else Sums(weighted * normalized)
            results = dict(zip(("weight_gradient", "bias_gradient"), sums.state, strict=False))
            results = {name: results[name] for name in wanted if shares_sums}
            if not self.variance:
                length = named("row_length", value.dtype)
                weighted -= normalized * (sums.state[0] / length)
                if self.mean:
                    weighted -= sums.state[1] / length
            statistic = sums if results or not self.variance else None
            recipes.append(Recipe(self.operands, self.dims, statistic, results, {"input_gradient": weighted * scale}))
        if wanted and not (recipes and shares_sums):
            sums = Sums(*(gradient * normalized if name == "weight_gradient" else gradient for name in wanted))
            results = dict(zip(wanted, sums.state, strict=True))
            recipes.append(Recipe(self.operands, self._parameter_dims, sums, results, {}))
        return recipes

    def _expected(self, values: dict[str, Array], sample: Sample) -> dict[str, Array]:
        scale = 1 / np.sqrt(values["variance"] + sample.scalars[0]) if self.variance else values["inverse_deviation"]
        gradient, normalized = values["output_gradient"], (values["input"] - values.get("mean", 0)) * scale
        weighted = gradient * values.get("weight", 1)
        through_variance = normalized * (weighted * normalized).mean(self.dims, keepdims=True)
        through_mean = weighted.mean(self.dims, keepdims=True) if self.mean else 0
        return {
            "input_gradient": scale * (weighted if self.variance else weighted - through_mean - through_variance),
            "weight_gradient": (gradient * normalized).sum(self._parameter_dims, keepdims=True),
            "bias_gradient": gradient.sum(self._parameter_dims, keepdims=True),
        }
