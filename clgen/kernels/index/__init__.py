"""The index family: gathering from and scattering into tables through index tensors."""

from dataclasses import replace

from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.expressions import counter, element, scalar, where
from clgen.ir.layout import Operand
from clgen.kernels.contract import Family, Problem
from clgen.kernels.index.class_loss import ClassLossProblem
from clgen.kernels.index.gather import GatherProblem
from clgen.kernels.index.scatter import ScatterProblem
from clgen.kernels.index.stores import Store, StoresProblem

__all__ = ["FAMILY", "ClassLossProblem", "GatherProblem", "ScatterProblem", "StoresProblem"]


def _embedding(dtype: DType, words: int, tokens: int, features: int) -> tuple[GatherProblem, ScatterProblem]:
    table, rows = Operand.dense(dtype, (words, 1, features)), Operand.dense(dtype, (tokens, features))
    indices = (Operand.dense(dtypes.int64, (tokens, 1)),)
    backward = ScatterProblem("embedding_backward", table, indices, rows.shape, rows, "sum", skipped=0)
    return GatherProblem("embedding", table, indices, rows), backward


def _along_rows(dtype: DType, rows: int, columns: int, picked: int) -> tuple[GatherProblem, ScatterProblem]:
    table, values = Operand.dense(dtype, (columns, rows, 1), (1, 0, 2)), Operand.dense(dtype, (rows, picked))
    indices = (replace(values, dtype=dtypes.int64),)
    backward = ScatterProblem("scatter_add", table, indices, values.shape, values, "sum")
    return GatherProblem("gather", table, indices, values), backward


def _cache_update(dtype: DType, heads: int, capacity: int, tokens: int, features: int) -> StoresProblem:
    """Queries and keys are computed from their halves, and keys and values go to caches."""
    shape = heads, tokens, 2, features // 2
    rows, half = Operand.dense(dtype, shape, (1, 0, 2, 3)), Operand.dense(dtype, (heads, tokens, 1, shape[3]))
    cache = Operand.dense(dtype, (capacity, heads, 1, *shape[2:]), (1, 0, 2, 3, 4))
    turned = element(0, dtype) + where(counter(0).equals(0), scalar(0, dtype), element(1, dtype))
    queries = Store(turned, (rows, half), shape, rows, ((0, 0, 1, 0),))
    positions = (Operand.dense(dtypes.int64, (tokens, 1, 1)),)
    keys = replace(queries, table=cache, indices=positions, operator="index_copy_")
    values = Store(element(0, dtype), (rows,), shape, cache, (), positions, "index_put", wraps=True)
    return StoresProblem((queries, keys, values))


def _examples(dtype: DType) -> dict[str, Problem]:
    embedding, embedding_backward = _embedding(dtype, 3, 301, 12)
    gather, scatter_add = _along_rows(dtype, 5, 13, 21)
    sliced, block = Operand(dtype, (4, 5, 1, 1, 3), (2, 9, 1, 1, 47), aligned=False), Operand.dense(dtype, (6, 7, 3))
    pair = (Operand.dense(dtypes.int64, (6, 1, 1)), Operand(dtypes.int32, (7, 1), (2, 1), aligned=False))
    index_put = ScatterProblem("index_put", sliced, pair, block.shape, block, wraps=True)
    scatter_reduce = replace(scatter_add, operator="scatter_reduce", reduction="prod")
    real = dtype.real if dtype.is_inexact else dtypes.float32
    scores, targets = Operand.dense(real, (11, 301), (1, 0)), Operand.dense(dtypes.int64, (301,))
    return {
        "embedding": embedding,
        "embedding_backward": embedding_backward,
        "gather": gather,
        "scatter_add": scatter_add,
        "index": GatherProblem("index", sliced, pair, block, wraps=True),
        "index_put": index_put,
        "index_put_in_order": replace(index_put, deterministic=True),
        "index_add": replace(index_put, operator="index_add", reduction="sum", scaled=True),
        "index_fill": replace(index_put, operator="index_fill", source=None),
        "scatter_prod": scatter_reduce,
        "scatter_amax": replace(scatter_reduce, reduction="sum" if dtype.kind == "complex" else "amax"),
        "scatter_mean": replace(
            scatter_reduce, reduction="amin" if dtype.kind == "bool" else "mean", include_self=False
        ),
        "cache_update": _cache_update(dtype, 3, 4, 5, 94),
        "nll_loss": ClassLossProblem("nll_loss", scores, targets, Operand.dense(real, (11,)), Operand.dense(real, ())),
    }


def _workloads(dtype: DType, device: DeviceInfo) -> list[Problem]:
    rows = 512 if device.is_cpu else 8192
    return [*_embedding(dtype, 8192, rows, 768), *_along_rows(dtype, rows, 1024, 256)]


FAMILY = Family("index", (GatherProblem, ScatterProblem, ClassLossProblem, StoresProblem), _examples, _workloads)
