"""Attention to test on, and to tune on."""

from typing import Any

from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.expressions import accumulated, apply, counter, lookup, scalar
from clgen.ir.layout import Operand, Shape
from clgen.kernels.attention.backward import AttentionBackwardProblem
from clgen.kernels.attention.forward import AttentionProblem
from clgen.kernels.contract import Problem

_HEADS_INSIDE = (0, 2, 1, 3)  # as a linear layer leaves them


def attention(dtype: DType, query: Shape, value: Shape, **options: Any) -> AttentionProblem:
    shapes = query, (*value[:3], query[3]), value, (*query[:3], value[3])
    first, second, third, fourth = (Operand.dense(dtype, shape, _HEADS_INSIDE) for shape in shapes)
    return AttentionProblem(first, second, third, fourth, **options)


def _modified(dtype: DType) -> AttentionProblem:
    """Capped scores, with a bias by head and distance, within a window whose width comes with the call."""
    real, distance = dtype.compute, counter(2) - counter(3)
    squashed = apply("tanh", accumulated(real) / 4)
    return attention(
        dtype,
        (2, 4, 37, 10),
        (2, 2, 45, 7),
        seen=(distance > 0) & (distance < 9 * scalar(1, dtypes.int64)),
        score=4 * squashed + lookup(0, dtype, counter(1)) * distance.cast(real) / 16,
        slope=1 - squashed * squashed,
        tables=(Operand.dense(dtype, (4,)),),
    )


def examples(dtype: DType) -> dict[str, Problem]:
    causal = attention(dtype, (1, 2, 75, 24), (1, 2, 75, 24), causal=True)
    mask = Operand.dense(dtypes.bool_, (2, 1, 21, 70)).broadcast_to((2, 4, 21, 70))
    masked = attention(dtype, (2, 4, 21, 10), (2, 2, 70, 7), mask=mask, dropout=True)
    return {
        "causal": causal,
        "causal_backward": AttentionBackwardProblem.of(causal),
        "masked": masked,
        "masked_backward": AttentionBackwardProblem.of(masked),
        "modified": _modified(dtype),
        "modified_backward": AttentionBackwardProblem.of(_modified(dtype)),
        "decoding": attention(dtype, (1, 4, 1, 16), (1, 2, 1100, 12)),
    }


def workloads(dtype: DType, device: DeviceInfo) -> list[Problem]:
    """A vision transformer and a language model in training, then the latter generating."""
    images, texts = (1 if device.is_cpu else 64, 12, 197, 64), (1 if device.is_cpu else 8, 12, 512, 64)
    training = attention(dtype, images, images), attention(dtype, texts, texts, causal=True, dropout=True)
    return [
        *(problem for forward in training for problem in (forward, AttentionBackwardProblem.of(forward))),
        attention(dtype, (1, 12, 1, 64), (1, 12, 1024, 64)),
    ]
