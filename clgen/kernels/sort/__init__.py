"""The sort family: sorting, top-k, selection by rank and searching in sorted rows."""

from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.layout import Operand
from clgen.kernels.contract import Family, Problem
from clgen.kernels.rows import with_length
from clgen.kernels.sort.problem import SortProblem
from clgen.kernels.sort.search import SearchProblem
from clgen.kernels.sort.selection import SelectionProblem

__all__ = ["FAMILY", "SearchProblem", "SelectionProblem", "SortProblem"]


def _sort(values: Operand, dimension: int, top: int | None = None) -> SortProblem:
    shape = with_length(values.shape, dimension, top or values.shape[dimension])
    outputs = Operand.dense(values.dtype, shape), Operand.dense(dtypes.int64, shape)
    return SortProblem(values, *outputs, dimension, descending=top is not None)


def _select(values: Operand, dimension: int) -> SelectionProblem:
    shape = with_length(values.shape, dimension, 1)
    places = Operand.dense(dtypes.int64, shape)
    return SelectionProblem(values, places, Operand.dense(values.dtype, shape), places, dimension)


def _examples(dtype: DType) -> dict[str, Problem]:
    sliced = Operand(dtype, (3, 37, 5), (2, 7, 271), aligned=False)
    return {
        "sort": _sort(sliced, 1),
        "topk": _sort(Operand.dense(dtype, (2, 5003)), 1, top=21),
        "searchsorted": SearchProblem(
            Operand.dense(dtype, (37, 19)), sliced, Operand.dense(dtypes.int64, sliced.shape), right=True
        ),
        "kthvalue": _select(Operand(dtype, (3, 701, 2), (1, 9, 4), aligned=False), 1),
    }


def _workloads(dtype: DType, device: DeviceInfo) -> list[Problem]:
    rows = 128 if device.is_cpu else 4096
    vocabulary = Operand.dense(dtype, (8, 50304))
    return [
        _sort(vocabulary, 1, top=50),
        _sort(vocabulary, 1),
        _sort(Operand.dense(dtype, (rows, 512)), 1),
        _sort(Operand.dense(dtype, (rows * 1024,)), 0),
        _select(Operand.dense(dtype, (rows, 4096)), 1),
    ]


FAMILY = Family(
    "sort",
    (SortProblem, SearchProblem, SelectionProblem),
    _examples,
    _workloads,
    (dtypes.bool_, *dtypes.INTEGERS, *dtypes.FLOATS),
)
