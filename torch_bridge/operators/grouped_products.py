"""The grouped product of a mixture of experts. The offsets stay on the device."""

import torch
from torch import Tensor

from clgen.kernels.ragged import GroupedProblem
from torch_bridge.dispatch import Planner, aten, operand, planned
from torch_bridge.operators import precision
from torch_bridge.operators.matrix_products import multiply


def _check(left: Tensor, right: Tensor, offsets: Tensor | None, bias: Tensor | None, dtype: torch.dtype | None) -> None:
    """torch's checks, but for those of strides and alignment, which no kernel here needs."""
    for name, factor in (("mat_a", left), ("mat_b", right)):
        if factor.dtype not in (torch.float32, torch.bfloat16, torch.float16):
            raise RuntimeError(f"Expected {name} to be Float32, BFloat16 or Float16 matrix, got {factor.dtype}")
        if factor.dim() not in (2, 3):
            raise RuntimeError(f"{name} has to be 2 or 3d")
    if left.dtype != right.dtype:
        raise RuntimeError(f"expected mat_a and mat_b to have the same dtype, but got {left.dtype} and {right.dtype}")
    if left.size(-1) != right.size(-2):
        raise RuntimeError("contraction dimension of mat_a and mat_b must match")
    if (offsets is None) != (left.dim() == right.dim() == 3):
        raise RuntimeError("Have to provide offsets if there is a 2d matrix, or no offset if both matrices are 3d")
    if bias is not None:
        raise RuntimeError("Bias not supported yet")
    if dtype not in (None, left.dtype):
        raise RuntimeError("Grouped gemm output dtype must match `mat_a` dtype")
    if offsets is None:
        if left.size(0) != right.size(0):
            raise RuntimeError("batched dimension has to match")
    elif offsets.dim() != 1:
        raise RuntimeError("offs has to be 1D")
    elif offsets.dtype != torch.int32:
        raise RuntimeError("Offsets have to be int32")
    elif any(factor.dim() == 3 and factor.size(0) != offsets.size(0) for factor in (left, right)):
        raise RuntimeError("matrix batch sizes have to match")


@planned(aten._grouped_mm.default, setting=precision.of_products)
def grouped_mm(
    plan: Planner,
    left: Tensor,
    right: Tensor,
    offsets: Tensor | None = None,
    bias: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    _check(left, right, offsets, bias, out_dtype)
    shape = left.size(-2), right.size(-1)
    if offsets is None:
        return multiply(plan, plan.empty((left.size(0), *shape), left.dtype), left, right)
    result = out = plan.empty((offsets.size(0), *shape) if left.dim() == right.dim() else shape, left.dtype)
    if not offsets.numel() or not left.size(-1):
        return plan.fill(result, 0)
    if left.dim() == 3:  # the columns are cut, which are the rows of the transposed product
        left, right, out = right.t(), left.transpose(1, 2), result.t()
    allowed = precision.of_products() if left.dtype is torch.float32 else "full"
    problem = GroupedProblem(operand(left), operand(right), operand(offsets), operand(out), allowed)
    plan.run(problem, [left, right, offsets], [out])
    return result
