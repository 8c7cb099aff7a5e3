"""The pool family: max and average pooling, with fixed or adaptive windows, and their gradients."""

from dataclasses import replace
from typing import Any

from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.layout import Operand, Shape
from clgen.kernels.contract import Family, Problem
from clgen.kernels.pool.backward import PoolBackwardProblem
from clgen.kernels.pool.forward import PoolProblem
from clgen.kernels.pool.problem import DTYPES
from clgen.kernels.pool.windows import pooled_size

__all__ = ["FAMILY", "PoolBackwardProblem", "PoolProblem", "pooled_size"]

_CHANNELS_LAST = (0, 2, 3, 1)


def _both_ways(operator: str, image: Operand, counts: Shape, *window: Shape, **options: Any) -> list[Problem]:
    shape = image.shape[: -len(counts)] + counts
    pooled = Operand.dense(image.dtype, shape, image.order)
    indices = replace(pooled, dtype=dtypes.int64) if operator == "max" else None
    arguments: tuple[Any, ...] = (operator, len(counts), image, pooled, indices, *window)
    return [PoolProblem(*arguments, **options), PoolBackwardProblem(*arguments, **options)]


def _examples(dtype: DType) -> dict[str, Problem]:
    planar, interleaved = Operand.dense(dtype, (2, 3, 9, 12)), Operand.dense(dtype, (2, 8, 7, 10), _CHANNELS_LAST)
    volume = Operand(dtype, (3, 4, 7, 6), (401, 97, 13, 2), aligned=False)
    pairs = {
        "max": _both_ways("max", planar, (5, 6), (3, 3), (2, 2), (1, 1), (1, 1)),
        "average": _both_ways("average", interleaved, (4, 4), (3, 2), (2, 3), (1, 1), (1, 1), count_include_pad=False),
        "dilated_max": _both_ways("max", volume, (3, 3, 2), (2, 3, 2), (1, 2, 3), (0, 1, 1), (1, 2, 2)),
        "adaptive_average": _both_ways("average", planar, (4, 17)),
        "adaptive_max": _both_ways("max", interleaved, (1, 3)),
    }
    return {
        name + suffix: problem
        for name, pair in pairs.items()
        for suffix, problem in zip(("", "_backward"), pair, strict=True)
    }


def _workloads(dtype: DType, device: DeviceInfo) -> list[Problem]:
    batch = 2 if device.is_cpu else 32
    stem = (56, 56), (3, 3), (2, 2), (1, 1), (1, 1)
    return [
        *_both_ways("max", Operand.dense(dtype, (batch, 64, 112, 112)), *stem),
        *_both_ways("max", Operand.dense(dtype, (batch, 64, 112, 112), _CHANNELS_LAST), *stem),
        *_both_ways("average", Operand.dense(dtype, (batch, 2048, 7, 7)), (1, 1)),
    ]


FAMILY = Family("pool", (PoolProblem, PoolBackwardProblem), _examples, _workloads, DTYPES)
