"""The cross product."""

import torch
from torch import Tensor

from torch_bridge.dispatch import Leaves, Planner, aten, broadcast_shape, planned, wrap_dim


@planned(aten.linalg_cross.default)
def cross(plan: Planner, x: Tensor, y: Tensor, *, dim: int = -1) -> Tensor:
    if x.dim() != y.dim():
        raise RuntimeError("linalg.cross: inputs must have the same number of dimensions.")
    if (x.size(dim), y.size(dim)) != (3, 3):
        raise RuntimeError(
            f"linalg.cross: inputs dimension {dim} must have length 3. Got {x.size(dim)} and {y.size(dim)}"
        )
    if x.dtype != y.dtype:
        raise RuntimeError(f"linalg.cross: Found dtype {y.dtype} but expected {x.dtype}")
    if x.dtype == torch.bool:
        raise NotImplementedError("linalg.cross is not implemented for torch.bool")
    result, leaves, dim = plan.empty(broadcast_shape(x.shape, y.shape), x.dtype), Leaves(), wrap_dim(dim, x.dim())
    first, second = ([leaves.read(part) for part in vectors.unbind(dim)] for vectors in (x, y))
    parts = [first[at - 2] * second[at - 1] - first[at - 1] * second[at - 2] for at in range(3)]
    plan.broadcast(result.unbind(dim), parts, leaves)
    return result
