"""hash_tensor: the exclusive or of the elements, each widened to 64 bits."""

import math

import torch
from torch import Tensor

from clgen.ir.layout import reduced_shape
from torch_bridge.dispatch import aten, composite, on_cpu
from torch_bridge.operators.reductions.planning import Dims, dimensions_of


@composite(aten.hash_tensor.default)
def hash_tensor(x: Tensor, dim: Dims = None, *, keepdim: bool = False, mode: int = 0) -> Tensor:
    on_cpu(aten.hash_tensor.default, x, dim or [], mode=mode)
    dimensions = dimensions_of(dim, x.dim())
    length = math.prod(x.size(dimension) for dimension in dimensions)
    if not length:
        aten.hash_tensor.default(torch.empty(x.shape, dtype=x.dtype, device="cpu"), dim or [])  # raises, mostly
    kept = [dimension for dimension in range(x.dim()) if dimension not in dimensions]
    sizes = [x.size(dimension) for dimension in kept]
    bits = x.to(torch.float64).view(torch.int64) if x.is_floating_point() else x
    # Zeros change nothing, so they fill the rows up to a power of two, which can be halved down to one.
    rows = x.new_zeros((1 << max(length - 1, 0).bit_length(), *sizes), dtype=torch.int64)
    rows[:length] = bits.permute((*dimensions, *kept)).reshape((length, *sizes))
    while len(rows) > 1:
        rows = torch.bitwise_xor(*rows.chunk(2))
    return rows.view(torch.uint64).reshape(reduced_shape(x.shape, dimensions) if keepdim else sizes)
