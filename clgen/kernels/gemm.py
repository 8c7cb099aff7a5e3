"""The gemm family: batched matrix products of strided operands, with an epilogue."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from clgen.errors import ProblemError
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.expressions import Expression, accumulated, element, scalar
from clgen.ir.layout import Array, Axis, Operand, axes_of
from clgen.ir.plan import Plan
from clgen.kernels.contract import Family, Problem, ShapeClass
from clgen.kernels.product import algorithms, matrix_vector
from clgen.kernels.product.contraction import Contraction, epilogue_or_sum, name_operands
from clgen.kernels.product.problem import ProductProblem
from clgen.kernels.space import Settings, Space


@dataclass(frozen=True)
class GemmProblem(ProductProblem):
    """`output[..., m, n] = epilogue(left[..., m, k] @ right[..., k, n])`. The factors' leading dimensions broadcast."""

    left: Operand
    right: Operand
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
        self._operands()

    @property
    def inputs(self) -> tuple[Operand, ...]:
        return self.left, self.right, *self.extras

    @property
    def outputs(self) -> tuple[Operand, ...]:
        return (self.output,)

    @property
    def depth(self) -> int:
        return self.left.shape[-1]

    @property
    def flops(self) -> int:
        return 2 * self.output.size * self.depth

    def describe(self) -> str:
        batch, *sizes = self._product().sizes
        forms = "".join("T" if 0 < x.strides[-2] < x.strides[-1] else "N" for x in (self.left, self.right))
        return f"{f'{batch} of ' if batch != 1 else ''}{'×'.join(map(str, sizes))} {forms}"

    def shape_class(self) -> ShapeClass:
        product = self._product()
        return ShapeClass(algorithms.variant(product), product.for_tiles().sizes if self.flops else (1, 1, 1, 1))

    def space(self, device: DeviceInfo) -> Space:
        return Space(*algorithms.grids(self._product(), device))

    def default(self, device: DeviceInfo) -> Settings:
        return algorithms.default(self._product(), device)

    def plan(self, settings: Settings, device: DeviceInfo) -> Plan:
        return algorithms.plan(self._product(), settings, device)

    def sum_products(self, left: Array, right: Array) -> Array:
        sums: Array = np.ascontiguousarray(left) @ np.ascontiguousarray(right)
        return sums

    def variations(self) -> Sequence[Problem]:
        def resized(rows: int, columns: int, depth: int, aligned: bool) -> "GemmProblem":
            if matrix_vector.serves(self._product()):  # the few vectors stay few
                few_rows, few_columns = self.output.shape[-2:]
                rows, columns = (few_rows, columns) if few_rows <= few_columns else (rows, few_columns)
            batch = [min(size, 2) for size in self.output.shape[:-2]]
            left, right, *extras, output = self._product().operands.values()
            return replace(
                self,
                left=left.resized((*batch, rows, depth), aligned),
                right=right.resized((*batch, depth, columns), aligned),
                output=output.resized((*batch, rows, columns), aligned),
                extras=tuple(extra.resized((*batch, rows, columns), aligned) for extra in extras),
            )

        return [resized(276, 140, 324, True), resized(67, 259, 131, False), resized(4, 4, 4, True)]

    def _operands(self) -> dict[str, Operand]:
        batch = self.output.shape[:-2]
        left, right = (factor.broadcast_to(batch + factor.shape[-2:]) for factor in (self.left, self.right))
        return name_operands(left, right, self.extras, self.output)

    def _product(self) -> Contraction:
        operands = self._operands()
        left, right = operands["left"], operands["right"]
        strides = {name: operand.strides for name, operand in operands.items()}
        strides |= {"left": (*left.strides[:-1], 0), "right": (*right.strides[:-2], 0, right.strides[-1])}
        *batch_axes, rows, columns = axes_of(self.output.shape, strides)
        depth = Axis(self.depth, {"left": left.strides[-1], "right": right.strides[-2]})
        epilogue = epilogue_or_sum(self.epilogue, self.main_dtype)
        return Contraction(operands, batch_axes, [rows], [columns], [depth], epilogue, precision=self.precision)


def _dense(dtype: DType, rows: int, columns: int, depth: int, forms: str, batch: tuple[int, ...] = ()) -> GemmProblem:
    def matrix(shape: tuple[int, int], form: str) -> Operand:
        order = [*range(len(batch)), *((-1, -2) if form == "T" else (-2, -1))]
        return Operand.dense(dtype, batch + shape, order)

    return GemmProblem(
        matrix((rows, depth), forms[0]), matrix((depth, columns), forms[1]), matrix((rows, columns), "N")
    )


def _examples(dtype: DType) -> dict[str, Problem]:
    total = dtype.accumulator
    biased = scalar(0, total) * accumulated(total) + element(0, dtype).cast(total)
    return {
        "mm": _dense(dtype, 68, 140, 52, "NN"),
        "addmm": replace(_dense(dtype, 37, 72, 44, "NT"), extras=(Operand.dense(dtype, (72,)),), epilogue=biased),
        "bmm": _dense(dtype, 20, 13, 33, "TN", (3,)),
        "deep": replace(_dense(dtype, 3, 5, 701, "TT"), extras=(Operand.dense(dtype, (3, 1)),), epilogue=biased),
        "strided": GemmProblem(
            Operand(dtype, (2, 1, 9, 7), (200, 0, 21, 2), aligned=False),
            Operand(dtype, (3, 7, 11), (1, 40, 3), aligned=False),
            Operand(dtype, (2, 3, 9, 11), (700, 230, 2, 19), aligned=False),
        ),
    }


def _workloads(dtype: DType, device: DeviceInfo) -> list[Problem]:
    side, tokens, width, heads = (768, 256, 256, 8) if device.is_cpu else (4096, 4096, 768, 96)
    return [
        _dense(dtype, side, side, side, "NN"),
        _dense(dtype, tokens, 4 * width, width, "NT"),
        _dense(dtype, width, width, tokens, "TN"),
        _dense(dtype, 256, 256, 64, "NT", (heads,)),
    ]


FAMILY = Family("gemm", (GemmProblem,), _examples, _workloads)
