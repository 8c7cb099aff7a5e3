"""quanto's product with an 8-bit weight in one kernel, and its unpacking of 2 and 4 bits in one step that can fuse."""

from types import ModuleType

import torch
from torch import Tensor

from clgen.ir import dtypes
from clgen.ir.expressions import counter
from torch_bridge.dispatch import Planner, broadcast_shape, planned, registry
from torch_bridge.integrations.autocasting import lower_precision
from torch_bridge.operators import precision
from torch_bridge.operators.quantized_products import check_float, linear, widened


def product(x: Tensor, weight: Tensor, scales: Tensor) -> Tensor:
    """`scales` broadcast to the weight, and give the result its dtype. Autograd sees into this operator."""
    needs_gradient = torch.is_grad_enabled() and any(each.requires_grad for each in (x, weight, scales))
    if needs_gradient or scales.dtype is torch.float64:
        return x.to(scales.dtype) @ (weight.to(scales.dtype) * scales).t()
    result: Tensor = _fused_product(x, weight, scales)
    return result


@planned(setting=precision.of_products, takes_float8=True)
def _fused_product(plan: Planner, x: Tensor, weight: Tensor, scales: Tensor) -> Tensor:
    check_float("scales", scales)
    if weight.dim() != 2 or broadcast_shape(scales.shape, weight.shape) != tuple(weight.shape):
        raise RuntimeError(f"scales of shape {list(scales.shape)} do not fit a weight of shape {list(weight.shape)}")
    scales = scales[(None,) * (2 - scales.dim())]
    is_by_output = scales.size(1) == 1
    if is_by_output and x.dtype is weight.dtype is torch.int8:
        return linear(plan, x, weight, lambda total, read: total * read(scales.permute(1, 0)), scales.dtype)
    x = plan.cast(x, scales.dtype)
    if is_by_output:
        return linear(plan, x, widened(weight, x.dtype), lambda total, read: total * read(scales.permute(1, 0)))
    return linear(plan, x, widened(weight, x.dtype, scales))


@planned()
def unpack(plan: Planner, packed: Tensor, bits: int) -> Tensor:
    """The lowest bits of all bytes come first along dimension 0, then the next ones."""
    if packed.dtype is not torch.uint8 or not packed.dim() or bits not in (1, 2, 4, 8):
        raise RuntimeError(
            f"unpack takes 1, 2, 4 or 8 bits from a uint8 tensor that has dimensions, not {bits} from {packed.dtype} "
            f"of shape {list(packed.shape)}"
        )
    out = plan.empty((8 // bits * packed.size(0), *packed.shape[1:]), torch.uint8)
    shift, weights = counter(0).cast(dtypes.uint8), (bits, *[0] * packed.dim())
    plan.map(lambda byte: byte >> shift & 2**bits - 1, out.view(8 // bits, *packed.shape), packed, counters=[weights])
    return out


def adapt(quanto: ModuleType) -> None:
    registry.serve_library("quanto", {"qbytes_mm(A, B, scales)": product, "unpack(self, bits)": unpack})
    lower_precision(torch.ops.quanto.qbytes_mm.default, 0, 2)
