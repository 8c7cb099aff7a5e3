"""any, all and equal."""

from typing import Any

import torch
from torch import Tensor

from torch_bridge.device.tensors import dtype_of
from torch_bridge.dispatch import Leaves, Planner, aten, composite, deliver, planned
from torch_bridge.dispatch.outputs import mixed_devices
from torch_bridge.operators.reductions.planning import Dims, dimensions_of, reduce, reduce_tensor


def _declare(name: str) -> None:
    packet = getattr(aten, name)

    @planned(packet.default, packet.dim, packet.dims, takes_float8=True)
    def truth(plan: Planner, x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
        # Unlike for other reductions, an empty list names no dimension.
        dimensions = () if dim == [] else dimensions_of(dim, x.dim())
        return reduce_tensor(plan, name, x, torch.uint8 if x.dtype == torch.uint8 else torch.bool, dimensions, keepdim)

    @composite(packet.all_out, packet.out, packet.dims_out)
    def truth_out(*arguments: Any, out: Tensor) -> Tensor:
        if out.dtype not in (torch.bool, torch.uint8):
            raise RuntimeError(f"{name} only supports bool tensor for result, got: {out.dtype}")
        return deliver(truth(*arguments).view(out.dtype), out)


_declare("any")
_declare("all")


@planned(takes_float8=True)
def _all_equal(plan: Planner, x: Tensor, y: Tensor) -> Tensor:
    leaves, common = Leaves(), dtype_of(torch.result_type(x, y))
    return reduce(plan, leaves, [("all", leaves.read(x, common).equals(leaves.read(y, common)))], [torch.bool])[0]


@composite(aten.equal.default)
def equal(x: Tensor, y: Tensor) -> bool:
    if x.device != y.device:
        raise mixed_devices(x.device, y.device)
    return x.shape == y.shape and bool(_all_equal(x, y).item())
