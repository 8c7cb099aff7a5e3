"""The gemm family's examples and standard workloads."""

from collections.abc import Callable
from dataclasses import replace

from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.expressions import accumulated, apply, counter, element, lookup, scalar
from clgen.ir.layout import Operand
from clgen.kernels.contract import Problem
from clgen.kernels.gemm.gated import GatedProblem
from clgen.kernels.gemm.problem import GemmProblem
from clgen.kernels.gemm.side_by_side import SideBySideProblem
from clgen.kernels.product.prologue import Prologue
from clgen.kernels.product.unpacking import UnpackProblem

_GROUP = 64
_CODE = tuple((entry - 7.5) ** 3 / 422 for entry in range(16))


def dense(dtype: DType, rows: int, columns: int, depth: int, forms: str, batch: tuple[int, ...] = ()) -> GemmProblem:
    def matrix(shape: tuple[int, int], form: str) -> Operand:
        order = [*range(len(batch)), *((-1, -2) if form == "T" else (-2, -1))]
        return Operand.dense(dtype, batch + shape, order)

    return GemmProblem(
        matrix((rows, depth), forms[0]), matrix((depth, columns), forms[1]), matrix((rows, columns), "N")
    )


def in_four_bits(dtype: DType, outputs: int, inputs: int) -> Prologue:
    """A layer's weight, `outputs` by `inputs`: two entries of a table in each byte, and a scale for each group."""
    groups = inputs // _GROUP
    sources = (
        Operand.dense(dtypes.uint8, (outputs, groups, _GROUP // 2, 1)),
        Operand.dense(dtype, (outputs, groups, 1, 1)),
    )
    nibble = element(0, dtypes.uint8) >> counter(0).cast(dtypes.uint8) & 15
    value = lookup(0, dtypes.float32, nibble).cast(dtype.compute) * element(1, dtype)
    return Prologue(dtype, ((outputs,), (groups, _GROUP // 2, 2)), value, sources, ((0, 0, 0, 4),), (_CODE,))


def in_four_even_bits(dtype: DType, outputs: int, inputs: int) -> Prologue:
    """With evenly spaced codes in place of the table, and a scale and a zero for each group."""
    weight, byte = in_four_bits(dtype, outputs, inputs), element(0, dtypes.uint8)
    code = (byte >> counter(0).cast(dtypes.uint8) & 15).cast(dtypes.int8) - 8
    value = code.cast(dtype.compute) * element(1, dtype) + element(2, dtype)
    return replace(weight, value=value, sources=(*weight.sources, weight.sources[1]), tables=())


def with_weight(layer: GemmProblem, weight: Callable[[DType, int, int], Prologue]) -> GemmProblem:
    return replace(layer, right=weight(layer.main_dtype, layer.output.shape[1], layer.depth).transposed())


def in_eight_bits(dtype: DType, outputs: int, inputs: int) -> Prologue:
    """A layer's weight, with a scale for each output."""
    sources = Operand.dense(dtypes.int8, (outputs, inputs)), Operand.dense(dtype, (outputs, 1))
    value = element(0, dtypes.int8).cast(dtype.compute) * element(1, dtype)
    return Prologue(dtype, ((outputs,), (inputs,)), value, sources)


def normed(dtype: DType, rows: int, depth: int) -> Prologue:
    """An RMS norm."""
    x, sources = element(0, dtype), (Operand.dense(dtype, (rows, depth)), Operand.dense(dtype, (depth,)))
    value = x * (1 / apply("sqrt", accumulated(dtype) / depth + scalar(0, dtype))) * element(1, dtype)
    return Prologue(dtype, ((rows,), (depth,)), value, sources, totals=(x * x,))


def _with_prologues(dtype: DType) -> dict[str, Problem]:
    def layer(left: Operand | Prologue, outputs: int) -> GemmProblem:
        weight = in_four_bits(dtype, outputs, left.shape[1]).transposed()
        return GemmProblem(left, weight, Operand.dense(dtype, (left.shape[0], outputs)))

    gradient = Operand.dense(dtype, (37, 44)), in_four_bits(dtype, 44, 128), Operand.dense(dtype, (37, 128))
    plain, gate = layer(Operand.dense(dtype, (1, 192)), 70), apply("maximum", accumulated(dtype, 1), 0)
    return {
        "quantised": layer(Operand.dense(dtype, (37, 192)), 72),
        "quantised_gradient": GemmProblem(*gradient),
        "decoding": SideBySideProblem(tuple(layer(normed(dtype, 2, 320), outputs) for outputs in (75, 18))),
        "gated": GatedProblem(plain.left, plain.right, plain.output, (), gate * accumulated(dtype)),
        "unpack": UnpackProblem(in_four_bits(dtype, 11, 192), Operand.dense(dtype, (11, 192))),
    }


def examples(dtype: DType) -> dict[str, Problem]:
    total = dtype.accumulator
    biased = scalar(0, total) * accumulated(total) + element(0, dtype).cast(total)
    return {
        "mm": dense(dtype, 68, 140, 52, "NN"),
        "addmm": replace(dense(dtype, 37, 72, 44, "NT"), extras=(Operand.dense(dtype, (72,)),), epilogue=biased),
        "bmm": dense(dtype, 20, 13, 33, "TN", (3,)),
        "deep": replace(dense(dtype, 3, 5, 701, "TT"), extras=(Operand.dense(dtype, (3, 1)),), epilogue=biased),
        "strided": GemmProblem(
            Operand(dtype, (2, 1, 9, 7), (200, 0, 21, 2), aligned=False),
            Operand(dtype, (3, 7, 11), (1, 40, 3), aligned=False),
            Operand(dtype, (2, 3, 9, 11), (700, 230, 2, 19), aligned=False),
        ),
        **(_with_prologues(dtype) if dtype.kind == "float" else {}),
    }


def workloads(dtype: DType, device: DeviceInfo) -> list[Problem]:
    side, tokens, width, heads = (768, 256, 256, 8) if device.is_cpu else (4096, 4096, 768, 96)
    return [
        dense(dtype, side, side, side, "NN"),
        dense(dtype, tokens, 4 * width, width, "NT"),
        dense(dtype, width, width, tokens, "TN"),
        dense(dtype, 256, 256, 64, "NT", (heads,)),
    ]
