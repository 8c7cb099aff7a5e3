"""What operators are written with. The docstring of `torch_bridge.operators` explains it."""

import torch

from torch_bridge.operators.machinery.calls import planned
from torch_bridge.operators.machinery.lists import listwise
from torch_bridge.operators.machinery.outputs import deliver, resize_output
from torch_bridge.operators.machinery.planner import Leaves, Planner
from torch_bridge.operators.machinery.registry import composite, declare_out
from torch_bridge.operators.machinery.scalars import Scalar, computed
from torch_bridge.operators.machinery.shapes import (
    at_least_1d,
    broadcast_shape,
    elementwise_strides,
    format_strides,
    strides_like,
    suggested_format,
    wrap_dim,
)
from torch_bridge.operators.machinery.stand_ins import on_cpu, operand

aten = torch.ops.aten

__all__ = [
    "Leaves",
    "Planner",
    "Scalar",
    "at_least_1d",
    "aten",
    "broadcast_shape",
    "composite",
    "computed",
    "declare_out",
    "deliver",
    "elementwise_strides",
    "format_strides",
    "listwise",
    "on_cpu",
    "operand",
    "planned",
    "resize_output",
    "strides_like",
    "suggested_format",
    "wrap_dim",
]
