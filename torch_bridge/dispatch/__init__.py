"""From an aten call to its launches. These names are what operators are written with: see `torch_bridge.operators`."""

import torch

from clgen.ir.layout import broadcast_shape
from torch_bridge.dispatch.calls import planned
from torch_bridge.dispatch.lists import listwise
from torch_bridge.dispatch.meta import on_cpu, operand
from torch_bridge.dispatch.outputs import deliver, resize_output
from torch_bridge.dispatch.planner import Leaves, Planner
from torch_bridge.dispatch.registry import composite, declare_out
from torch_bridge.dispatch.scalars import Scalar, computed, example_of
from torch_bridge.dispatch.shapes import (
    at_least_1d,
    elementwise_strides,
    format_strides,
    strides_like,
    suggested_format,
    wrap_dim,
)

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
    "example_of",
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
