"""The matrix exponential."""

import math

import torch
from torch import Tensor

from torch_bridge.dispatch import aten, composite
from torch_bridge.operators.linear_algebra.checks import check_square

_TERMS, _GROUP = 20, 4  # of the Taylor series, and how many of them share one matrix product
_LARGEST_NORM = {torch.float32: 3.0, torch.float64: 1.0}  # up to which the remaining terms are below a rounding


def _series(x: Tensor) -> Tensor:
    """Horner's rule in a power of `x`, whose coefficients are short polynomials in `x`."""
    powers = [torch.eye(x.size(-1), dtype=x.dtype, device=x.device).expand_as(x), x]
    while len(powers) <= _GROUP:
        powers.append(powers[-1] @ x)
    total = torch.zeros_like(x)
    for term in reversed(range(_TERMS)):
        total = total.add(powers[term % _GROUP], alpha=1 / math.factorial(term))
        if term and not term % _GROUP:
            total = total @ powers[_GROUP]
    return total


@composite(aten.linalg_matrix_exp.default)
def matrix_exp(x: Tensor) -> Tensor:
    """Each matrix is halved until its series converges quickly, and the sum is squared as many times."""
    if x.dim() < 2:
        raise RuntimeError("linalg.matrix_exp: The input tensor A must have at least 2 dimensions.")
    check_square("linalg.matrix_exp", x)
    if not (x.is_floating_point() or x.is_complex()):
        raise RuntimeError(f"linalg.matrix_exp: Expected a floating point or complex tensor as input. Got {x.dtype}")
    if not x.numel() or x.size(-1) == 1:
        return x.exp()
    wide = x.to(torch.promote_types(x.dtype, torch.float32)).contiguous()
    norms = wide.abs().sum(-2, keepdim=True).amax(-1, keepdim=True)
    halvings = (norms / _LARGEST_NORM[norms.dtype]).log2().ceil().nan_to_num(0, 0, 0).clamp_min(0)
    result = _series(wide * (-halvings).exp2())
    for done in range(int(halvings.max())):
        result = torch.where(halvings > done, result @ result, result)
    return result.to(x.dtype)
