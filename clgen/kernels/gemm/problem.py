"""A batched matrix product of strided or computed factors, with an epilogue."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from clgen.errors import ProblemError
from clgen.ir.device_info import DeviceInfo
from clgen.ir.expressions import Expression
from clgen.ir.layout import Array, Axis, Operand, axes_of
from clgen.ir.plan import Launch, Plan
from clgen.kernels.axes import refined
from clgen.kernels.composition import moved
from clgen.kernels.contract import Problem, ShapeClass
from clgen.kernels.product import algorithms, estimates, matrix_vector, tiled
from clgen.kernels.product.contraction import Contraction, epilogue_or_sum, name_operands, operands_of
from clgen.kernels.product.loader import Access
from clgen.kernels.product.problem import ProductProblem
from clgen.kernels.product.prologue import Prologue
from clgen.kernels.product.unpacking import UnpackProblem
from clgen.kernels.space import Settings, Space

# The knob of the plans that write the prologues' values out first, and then multiply those by any algorithm.
_UNPACKED = {"factors": "unpacked"}
# A tile computes its part of a factor anew. From four large tiles on, that costs more than one more pass over memory.
_REUSE_WORTH_UNPACKING = 512
_SCRATCH_SHARE = 16  # unpacked factors may take one part in this many of the device's memory


@dataclass(frozen=True)
class GemmProblem(ProductProblem):
    """`output[..., m, n] = epilogue(left[..., m, k] @ right[..., k, n])`. The factors' leading dimensions broadcast.

    A prologue cuts only its last two dimensions into parts, and two prologues that both cut the depth do so alike.
    Only a left factor of a few rows may have totals.
    """

    left: Operand | Prologue
    right: Operand | Prologue
    output: Operand
    extras: tuple[Operand, ...] = ()
    epilogue: Expression | None = None
    precision: str = "full"

    family = "gemm"

    def __post_init__(self) -> None:
        left, right, output = self.left.shape, self.right.shape, self.output.shape
        if min(map(len, (left, right, output))) < 2 or left[-1] != right[-2] or output[-2:] != (left[-2], right[-1]):
            raise ProblemError(f"matrices of shapes {left} and {right} do not multiply to {output}")
        self.check_factors()
        for name, prologue in self.prologues.items():
            if any(len(parts) > 1 for parts in prologue.parts[:-2]):
                raise ProblemError(f"a prologue cannot cut the batch into parts, as {prologue.parts} does")
            if prologue.totals and (name == "right" or not self.flops or left[-2] > matrix_vector.MOST_VECTORS):
                raise ProblemError(f"only a left factor of 1 to {matrix_vector.MOST_VECTORS} rows can have totals")
        self._product() if self.prologues else self._operands()

    @property
    def factors(self) -> tuple[Operand | Prologue, Operand | Prologue]:
        return self.left, self.right

    @property
    def inputs(self) -> tuple[Operand, ...]:
        return *operands_of("left", self.left).values(), *operands_of("right", self.right).values(), *self.extras

    @property
    def outputs(self) -> tuple[Operand, ...]:
        return (self.output,)

    @property
    def depth(self) -> int:
        return self.left.shape[-1]

    @property
    def flops(self) -> int:
        return 2 * self.output.size * self.depth

    @property
    def has_few_vectors(self) -> bool:
        return 0 < min(self.output.shape[-2:]) <= matrix_vector.MOST_VECTORS

    def describe(self) -> str:
        batch, *sizes = self._product().sizes
        stored = self._unpacked().inputs[:2]
        forms = "".join("T" if 0 < x.strides[-2] < x.strides[-1] else "N" for x in stored)
        words = [f"{batch} of"] * (batch != 1) + ["×".join(map(str, sizes)), forms]
        return " ".join([*words, *(prologue.describe() for prologue in self.prologues.values())])

    def shape_class(self) -> ShapeClass:
        product = self._product()
        return ShapeClass(algorithms.variant(product), product.for_tiles().sizes if self.flops else (1, 1, 1, 1))

    def borrowed(self, settings: Settings, device: DeviceInfo) -> Settings | None:
        return estimates.borrowed(self._product(), settings, device) if self.allows(settings, device) else None

    def gain_kept(self, settings: Settings, sizes: Sequence[int], device: DeviceInfo) -> float:
        return estimates.gain_kept(self._product(), settings, sizes, device)

    def slowdown(self, settings: Settings, best: Settings, device: DeviceInfo) -> float:
        # The model knows nothing of what a prologue costs.
        return 0.0 if self.prologues else estimates.slowdown(self._product(), settings, best, device)

    def space(self, device: DeviceInfo) -> Space:
        grids = algorithms.grids(self._product(), device)
        if self._can_unpack(device):
            knob = {name: (value,) for name, value in _UNPACKED.items()}
            grids += (each.with_knobs(**knob) for each in self._unpacked().space(device).grids)
        return Space(*grids)

    def default(self, device: DeviceInfo) -> Settings:
        if not self.has_few_vectors and self._can_unpack(device):
            reuse = self.output.shape[-2 if "right" in self.prologues else -1]
            if self.flops > 2 * tiled.SMALL_ON_CPU if device.is_cpu else reuse >= _REUSE_WORTH_UNPACKING:
                return {**self._unpacked().default(device), **_UNPACKED}
        return algorithms.default(self._product(), device)

    def plan(self, settings: Settings, device: DeviceInfo) -> Plan:
        if self.prologues and not self.depth:  # a prologue's loads are not guarded, and there is nothing to load
            return self._unpacked_plan(self._unpacked().default(device), device)
        if _UNPACKED.items() <= settings.items():
            return self._unpacked_plan(settings, device)
        return algorithms.plan(self._product(), settings, device)

    def sum_products(self, left: Array, right: Array) -> Array:
        sums: Array = np.ascontiguousarray(left) @ np.ascontiguousarray(right)
        return sums

    def variations(self) -> Sequence[Problem]:
        def resized(rows: int, columns: int, depth: int, aligned: bool) -> "GemmProblem":
            if self.has_few_vectors:  # and they stay few
                few_rows, few_columns = self.output.shape[-2:]
                is_by_rows = few_rows <= few_columns or self._product().needs_few_vectors
                rows, columns = (few_rows, columns) if is_by_rows else (rows, few_columns)
            batch = [min(size, 2) for size in self.output.shape[:-2]]
            factors = list(self.factors)
            # Prologues keep their formats, and the one that cuts the depth finest says which depth fits.
            for at in sorted((0, 1), key=lambda at: -len(self._axes(at)[-1 - at])):
                if isinstance(factor := factors[at], Prologue):
                    sides = (depth, columns) if at else (rows, depth)
                    factors[at] = factor.cropped((*batch, *sides)[-len(factor.parts) :])
                    *_, height, width = factors[at].shape
                    rows, depth, columns = (rows, height, width) if at else (height, width, columns)
            left, right = (
                factor.broadcast_to(self.output.shape[:-2] + factor.shape[-2:]).resized((*batch, *sides), aligned)
                if isinstance(factor, Operand)
                else factor
                for factor, sides in zip(factors, ((rows, depth), (depth, columns)), strict=True)
            )
            shape = *batch, rows, columns
            extras = tuple(extra.broadcast_to(self.output.shape).resized(shape, aligned) for extra in self.extras)
            return replace(self, left=left, right=right, output=self.output.resized(shape, aligned), extras=extras)

        return [resized(276, 140, 324, True), resized(67, 259, 131, False), resized(4, 4, 4, True)]

    def _axes(self, at: int) -> list[list[Axis]]:
        """The left or the right factor's, for each dimension of the batch and for its own two."""
        name, factor = ("left", "right")[at], self.factors[at]
        shape = self.output.shape[:-2] + factor.shape[-2:]
        if isinstance(factor, Operand):
            return [[axis] for axis in axes_of(shape, {name: factor.broadcast_to(shape).strides})]
        Operand.dense(factor.dtype, factor.shape).broadcast_to(shape)
        *own, rows, columns = [[Axis(1, {})]] * (len(shape) - len(factor.parts)) + factor.axes(name)
        return [*([Axis(size, axis.strides)] for size, (axis,) in zip(shape, own, strict=False)), rows, columns]

    def _operands(self) -> dict[str, Operand]:
        left, right = (
            factor.broadcast_to(self.output.shape[:-2] + factor.shape[-2:]) if isinstance(factor, Operand) else factor
            for factor in self.factors
        )
        return name_operands(left, right, self.extras, self.output)

    def _product(self) -> Contraction:
        operands = self._operands()
        results = {name: each.strides for name, each in operands.items() if not name.startswith(("left", "right"))}
        *batch, rows, columns = axes_of(self.output.shape, results)
        (*left_batch, left_rows, left_depth), (*right_batch, right_depth, right_columns) = map(self._axes, (0, 1))
        return Contraction(
            operands,
            [refined(_together(*own), axis)[0] for axis, *own in zip(batch, left_batch, right_batch, strict=True)],
            refined(left_rows, rows),
            refined(right_columns, columns),
            _together(left_depth, right_depth),
            epilogue_or_sum(self.epilogue, self.main_dtype),
            precision=self.precision,
            prologues=self.prologues,
        )

    def _can_unpack(self, device: DeviceInfo) -> bool:
        if not self.prologues or any(prologue.totals for prologue in self.prologues.values()):
            return False
        nbytes = sum(Operand.dense(each.dtype, each.shape).bytes for each in self.prologues.values())
        return nbytes <= min(device.max_buffer, device.global_memory // _SCRATCH_SHARE)

    def _unpacked(self) -> "GemmProblem":
        """The product of the prologues' values, each stored in the direction in which its sources lie."""
        stored = {}
        for name, prologue in self.prologues.items():
            is_by_rows = Access.of(self._product(), name, 1).along_depth == (name == "left")
            order = *range(len(prologue.parts) - 2), *((-2, -1) if is_by_rows else (-1, -2))
            stored[name] = Operand.dense(prologue.dtype, prologue.shape, order)
        return replace(self, **stored) if stored else self  # type: ignore[arg-type]

    def _unpacked_plan(self, settings: Settings, device: DeviceInfo) -> Plan:
        dense, output = self._unpacked(), len(self.inputs)
        launches, scratch, factor_slots = list[Launch](), list[int](), []
        slot, scalar = 0, len(dense.scalars)
        for factor, stored in zip(self.factors, dense.inputs, strict=False):
            count = len(operands_of("", factor))
            factor_slots.append(output + 1 + len(scratch) if isinstance(factor, Prologue) else slot)
            if isinstance(factor, Prologue):
                unpack, slots = UnpackProblem(factor, stored), [*range(slot, slot + count), factor_slots[-1]]
                launches += moved(unpack.plan(unpack.default(device), device), slots, scalar)
                scratch.append(max(stored.bytes, 1))
                scalar += len(factor.scalars)
            slot += count
        plan = dense.plan({name: value for name, value in settings.items() if name not in _UNPACKED}, device)
        partials = range(output + 1 + len(scratch), output + 1 + len(scratch) + len(plan.scratch_bytes))
        launches += moved(plan, [*factor_slots, *range(slot, output + 1), *partials])
        return Plan(tuple(launches), (*scratch, *plan.scratch_bytes))


def _together(left: Sequence[Axis], right: Sequence[Axis]) -> list[Axis]:
    """One dimension as both factors see it."""
    if len(left) == 1 or len(right) == 1:
        return refined(left, right[0]) if len(right) == 1 else refined(right, left[0])
    sizes = [[axis.size for axis in parts] for parts in (left, right)]
    if sizes[0] != sizes[1]:
        raise ProblemError(f"the factors cut the depth into different parts: {sizes[0]} and {sizes[1]}")
    return [Axis(one.size, {**one.strides, **other.strides}) for one, other in zip(left, right, strict=True)]
