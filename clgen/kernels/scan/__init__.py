"""The scan family: running sums, products and extremes, and the compaction of masks."""

from dataclasses import replace

from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.expressions import element
from clgen.ir.layout import Operand
from clgen.kernels.contract import Family, Problem
from clgen.kernels.scan.combiners import EXTREMES
from clgen.kernels.scan.compaction import CompactionProblem, MaskCountProblem
from clgen.kernels.scan.problem import ScanProblem

__all__ = ["FAMILY", "CompactionProblem", "MaskCountProblem", "ScanProblem"]


def _scan(operator: str, values: Operand, dimension: int) -> ScanProblem:
    output = Operand.dense(values.dtype, values.shape)
    outputs = (output, replace(output, dtype=dtypes.int64)) if operator in EXTREMES else (output,)
    return ScanProblem(operator, element(0, values.dtype), values, outputs, dimension)


def _examples(dtype: DType) -> dict[str, Problem]:
    sliced = Operand(dtype, (3, 37, 5), (2, 7, 271), aligned=False)
    mask = Operand(dtypes.bool_, (9001,), (2,), aligned=False)
    inexact = dtype if dtype.is_inexact else dtypes.float32
    return {
        "cumsum": _scan("sum", Operand.dense(dtype, (3, 1301)), 1),
        "cumprod": _scan("product", sliced, 1),
        "cummax": _scan("max", Operand.dense(dtype.real, (2, 9004)), 1),
        "cummin": _scan("min", replace(sliced, dtype=dtype.real), 0),
        "logcumsumexp": _scan("logsumexp", Operand.dense(inexact, (301, 7)), 0),
        "count_mask": MaskCountProblem.of(mask),
        "nonzero": CompactionProblem.of(mask),
    }


def _workloads(dtype: DType, device: DeviceInfo) -> list[Problem]:
    side = 1024 if device.is_cpu else 4096
    cases = [((side, side), 1), ((side * side,), 0), ((side, side), 0), ((8, 50304), 1)]
    return [_scan("sum", Operand.dense(dtype, shape), dimension) for shape, dimension in cases]


FAMILY = Family("scan", (ScanProblem, MaskCountProblem, CompactionProblem), _examples, _workloads)
