"""Any problem of the norm family, with element-wise work before and after it."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from clgen.errors import ProblemError
from clgen.ir.dtypes import DType
from clgen.ir.expressions import Expression, accumulated, element, evaluate, scalar, substitute, walk
from clgen.ir.expressions.evaluation import widen
from clgen.ir.expressions.nodes import check_leaves, scalar_dtypes
from clgen.ir.layout import Array, Operand, Shape, fitted_shape
from clgen.kernels.contract import Problem, Sample, random_scalar, random_values
from clgen.kernels.norm.normalization import NormBackwardProblem, NormProblem
from clgen.kernels.norm.problem import RowProblem
from clgen.kernels.norm.recipe import Recipe
from clgen.kernels.norm.softmax import SoftmaxBackwardProblem, SoftmaxProblem
from clgen.kernels.norm.terms import named

Plain = NormProblem | NormBackwardProblem | SoftmaxProblem | SoftmaxBackwardProblem


def streams_of(plain: Plain) -> tuple[str, str]:
    """The names of the input that a prologue computes, and of the output that epilogues go on from."""
    is_forward = isinstance(plain, NormProblem | SoftmaxProblem)
    return ("input", "output") if is_forward else ("output_gradient", "input_gradient")


@dataclass(frozen=True)
class FusedRowProblem(RowProblem):
    """`plain`, which sees `prologue` in place of its streamed input, and stores `epilogues[0]` in place of its output.

    The other epilogues go to `results`. In all of them `element(0)` is the streamed input as it is stored,
    `element(1 + i)` is `extras[i]`, and `accumulated` is the value that `plain` would have stored.
    Inputs are those of `plain` and then the extras, and likewise outputs and scalars.
    """

    plain: Plain
    prologue: Expression
    epilogues: tuple[Expression, ...] = ()
    extras: tuple[Operand, ...] = ()
    results: tuple[Operand, ...] = ()

    def __post_init__(self) -> None:
        source, target = streams_of(self.plain)
        if len(self.epilogues) != len(self.results) + (target in self.plain.operands):
            raise ProblemError("a fused norm needs an epilogue for its output, and one for each further result")
        for operand in (*self.extras, *self.results):
            if len(operand.broadcast_to(self.shape).shape) != len(operand.shape):
                raise ProblemError(f"{operand.shape} must have {len(self.shape)} dimensions")
        if any(result.shape != self.shape for result in self.results) or (self.results and not self.epilogues[1:]):
            raise ProblemError(f"further results come with an output, and have its shape {self.shape}")
        if self.prologue.dtype is not self.main_dtype.compute:
            raise ProblemError(f"the prologue must give {self.main_dtype.compute}, not {self.prologue.dtype}")
        stored = [operand.dtype for operand in (self.operands[source], *self.extras)]
        own_scalars = scalar_dtypes([self.prologue, *self.epilogues])
        check_leaves([self.prologue], element=stored, scalar=own_scalars)
        check_leaves(self.epilogues, element=stored, scalar=own_scalars, accumulated=[self.main_dtype])

    @property
    def dims(self) -> Shape:  # type: ignore[override]
        return self.plain.dims

    @property
    def scalars(self) -> tuple[DType, ...]:
        return self.plain.scalars + scalar_dtypes([self.prologue, *self.epilogues])

    def describe(self) -> str:
        return f"{super().describe()} fused"

    def sample(self, generator: np.random.Generator) -> Sample:
        sample = self.plain.sample(generator)
        extras = [random_values(extra.dtype, extra.shape, generator) for extra in self.extras]
        scalars = [random_scalar(dtype, generator) for dtype in self.scalars[len(sample.scalars) :]]
        return Sample([*sample.inputs, *extras], [*sample.scalars, *scalars], sample.updated)

    def variations(self) -> Sequence[Problem]:
        def around(plain: Problem) -> "FusedRowProblem":
            assert isinstance(plain, Plain)

            def resized(operand: Operand) -> Operand:
                return operand.resized(fitted_shape(operand.shape, plain.shape), plain.inputs[0].aligned)

            extras, results = tuple(map(resized, self.extras)), tuple(map(resized, self.results))
            return replace(self, plain=plain, extras=extras, results=results)

        return [around(plain) for plain in self.plain.variations()]

    def _fields(self) -> tuple[Sequence[str], Sequence[str]]:
        inputs, outputs = self.plain._fields()
        return (*inputs, *_numbered("extra", self.extras)), (*outputs, *_numbered("result", self.results))

    def _present(self, names: Sequence[str]) -> dict[str, Operand]:
        operands = self.plain.operands | _numbered("extra", self.extras) | _numbered("result", self.results)
        return {name: operands[name] for name in names if name in operands}

    def _operator(self) -> str:
        return self.plain._operator()

    def _recipes(self) -> Sequence[Recipe]:
        source, target = streams_of(self.plain)
        stored = {source: self.operands[source]} | _numbered("extra", self.extras)
        leaves = {element(at, item.dtype): named(name, item.dtype) for at, (name, item) in enumerate(stored.items())}
        for node in walk([self.prologue, *self.epilogues]):
            if node.operator == "scalar":
                leaves[node] = scalar(len(self.plain.scalars) + node.value, node.dtype)
        before = {named(source, stored[source].dtype): substitute([self.prologue], leaves)[0]}

        def fused(recipe: Recipe) -> Recipe:
            statistic = copy.copy(recipe.statistic)
            if statistic:
                statistic.passes = [
                    [replace(total, term=substitute([total.term], before)[0]) for total in totals]
                    for totals in statistic.passes
                ]
            results = {}
            if target in recipe.element_results:
                (value,) = substitute([recipe.element_results[target]], before)
                values = substitute(self.epilogues, leaves | {accumulated(value.dtype): value})
                results = dict(zip((target, *_numbered("result", self.results)), values, strict=True))
            return Recipe(self.operands, recipe.dims, statistic, recipe.row_results, results)

        return [fused(recipe) for recipe in self.plain._recipes()]

    def _expected(self, values: dict[str, Array], sample: Sample) -> dict[str, Array]:
        (source, target), count = streams_of(self.plain), len(self.plain.scalars)
        elements = [values[name] for name in (source, *_numbered("extra", self.extras))]
        leaves = Sample(elements, sample.scalars[count:]).leaves()
        seen = np.broadcast_to(widen(evaluate([self.prologue], leaves)[0]), self.shape)
        expected = self.plain._expected(values | {source: seen}, replace(sample, scalars=sample.scalars[:count]))
        results = evaluate(self.epilogues, leaves | {"accumulated0": expected[target]})
        return expected | dict(zip((target, *_numbered("result", self.results)), results, strict=False))


def _numbered(name: str, operands: Sequence[Operand]) -> dict[str, Operand]:
    return {f"{name}{index}": operand for index, operand in enumerate(operands)}
