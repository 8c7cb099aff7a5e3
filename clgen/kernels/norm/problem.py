"""What the problems of the norm family share: named operands, and the way from recipes to a plan."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from clgen.errors import ProblemError
from clgen.ir.device_info import DeviceInfo
from clgen.ir.expressions import Expression, accumulated, evaluate, substitute
from clgen.ir.expressions.evaluation import widen
from clgen.ir.expressions.nodes import check_leaves
from clgen.ir.layout import Array, Operand, Shape, fitted_shape, reduced_shape, related_shape
from clgen.ir.plan import Plan
from clgen.kernels.contract import Problem, Sample, ShapeClass
from clgen.kernels.norm import schedule
from clgen.kernels.norm.recipe import Recipe
from clgen.kernels.norm.stages import Planner
from clgen.kernels.norm.terms import named
from clgen.kernels.sizing import SMALL
from clgen.kernels.space import Settings, Space


class RowProblem(Problem):
    """Operands are fields of one rank, with a size of 1 where they broadcast. Those that are None take no address."""

    family = "norm"
    template_folders = ("norm",)

    dims: Shape

    @abstractmethod
    def _fields(self) -> tuple[Sequence[str], Sequence[str]]:
        """The names of the inputs and of the outputs, in the order of a call's addresses."""

    @abstractmethod
    def _operator(self) -> str: ...

    @abstractmethod
    def _recipes(self) -> Sequence[Recipe]:
        """The first is the one that settings are for."""

    @abstractmethod
    def _expected(self, values: dict[str, Array], sample: Sample) -> dict[str, Array]:
        """The outputs by name, given the inputs by name in double precision."""

    @property
    def inputs(self) -> tuple[Operand, ...]:
        return tuple(self._present(self._fields()[0]).values())

    @property
    def outputs(self) -> tuple[Operand, ...]:
        return tuple(self._present(self._fields()[1]).values())

    @cached_property
    def operands(self) -> dict[str, Operand]:
        """By field name, in the order of a call's addresses."""
        return self._present([name for names in self._fields() for name in names])

    @property
    def shape(self) -> Shape:
        return self.inputs[0].shape

    @property
    def flops(self) -> int:
        return 8 * self.inputs[0].size

    def describe(self) -> str:
        recipe = self._tuned
        return f"{self._operator()} {recipe.row_count}×{recipe.row_length}" + " interleaved" * recipe.is_interleaved

    def shape_class(self) -> ShapeClass:
        recipe = self._tuned
        layout = "interleaved" if recipe.is_interleaved else "rows"
        if recipe.innermost.size % 4 or not recipe.main.aligned:
            layout += " unaligned"
        variant = f"{self._operator()} {'small' if recipe.main.size < SMALL else layout}"
        return ShapeClass(variant, (max(recipe.row_count, 1), max(recipe.row_length, 1)))

    def space(self, device: DeviceInfo) -> Space:
        return schedule.space(self._tuned, device)

    def default(self, device: DeviceInfo) -> Settings:
        return schedule.default(self._tuned, device)

    def borrowed(self, settings: Settings, device: DeviceInfo) -> Settings | None:
        return schedule.borrowed(self._tuned, settings, device) if self.allows(settings, device) else None

    def plan(self, settings: Settings, device: DeviceInfo) -> Plan:
        planner = Planner(device, self.scalars)
        first, *others = self._recipes()
        planner.add(first, settings)
        limits = replace(device, max_group_size=int(settings["group_size"]))
        for recipe in others:
            planner.add(recipe, schedule.default(recipe, limits))
        return Plan(tuple(planner.launches), tuple(planner.scratch_bytes))

    def reference(self, sample: Sample) -> Sequence[Array]:
        inputs, outputs = (list(self._present(names)) for names in self._fields())
        values = dict(zip(inputs, sample.inputs, strict=True))
        values |= {outputs[index]: before for index, before in sample.updated.items()}
        expected = self._expected({name: widen(array) for name, array in values.items()}, sample)
        return [expected[name] for name in outputs]

    def variations(self) -> Sequence[Problem]:
        def resized(sizes: Sequence[int], aligned: bool) -> Problem:
            shape = related_shape(self.shape, sizes, self.inputs[0].order)
            changed = {
                name: operand.resized(fitted_shape(operand.shape, shape), aligned)
                for name, operand in self.operands.items()
            }
            problem: Any = self
            return replace(problem, **changed)

        return [resized((48, 37, 3, 5), True), resized((131, 7, 5, 3), False), resized((7, 5, 4, 3), True)]

    @cached_property
    def _tuned(self) -> Recipe:
        return self._recipes()[0]

    def _present(self, names: Sequence[str]) -> dict[str, Operand]:
        return {name: operand for name in names if (operand := getattr(self, name)) is not None}

    def _value(self, name: str) -> Expression:
        return named(name, self.operands[name].dtype).cast(self.main_dtype.compute)

    def _check(self, whole: Sequence[str], per_row: Sequence[str] = (), epilogue: Expression | None = None) -> None:
        rank = len(self.shape)
        if len(set(self.dims)) != len(self.dims) or any(dim not in range(rank) for dim in self.dims):
            raise ProblemError(f"dims {self.dims} must be distinct dimensions of shape {self.shape}")
        if not self.outputs:
            raise ProblemError(f"{self._operator()} needs at least one output")
        row_shape = reduced_shape(self.shape, self.dims)
        for name, operand in self.operands.items():
            if operand.dtype.kind != "float":
                raise ProblemError(f"{name} of {self._operator()} must be floating point, not {operand.dtype}")
            if len(operand.shape) != rank:
                raise ProblemError(f"{name} has shape {operand.shape}, but must have {rank} dimensions")
            wanted = self.shape if name in whole else row_shape if name in per_row else operand.shape
            if operand.shape != wanted:
                raise ProblemError(f"{name} has shape {operand.shape}, not {wanted}")
            operand.broadcast_to(self.shape)
        if epilogue is not None:
            check_leaves([epilogue], accumulated=[self.main_dtype])


def with_epilogue(epilogue: Expression | None, value: Expression) -> Expression:
    return value if epilogue is None else substitute([epilogue], {accumulated(value.dtype): value})[0]


def expected_epilogue(epilogue: Expression | None, values: Array) -> Array:
    return values if epilogue is None else evaluate([epilogue], {"accumulated0": values})[0]
