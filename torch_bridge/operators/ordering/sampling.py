"""Random permutations, and draws from categories."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Generator, Tensor

from clgen.ir import dtypes
from clgen.ir.expressions import apply, constant
from clgen.ir.expressions import random_distributions as distributions
from clgen.kernels.random import DRAW
from clgen.kernels.sort import SearchProblem
from torch_bridge.device.generators import next_draw
from torch_bridge.device.tensors import dtype_of
from torch_bridge.dispatch import Leaves, Planner, Scalar, aten, composite, deliver, operand, planned
from torch_bridge.operators.cumulative import scan
from torch_bridge.operators.ordering.sorting import first_of
from torch_bridge.operators.random import largest_integer, leaves_after, store


@composite(aten.randperm.generator_out)
def randperm(n: int, *, generator: Generator | None, out: Tensor) -> Tensor:
    if n < 0:
        raise RuntimeError(f"n must be non-negative, got {n}")
    dtype = dtype_of(out.dtype)
    if dtype.kind in ("bool", "complex"):
        raise NotImplementedError(f"randperm is not implemented for {out.dtype}")
    most = largest_integer(dtype) + 1
    if n > most:
        raise RuntimeError(f"n cannot be greater than {most} for {out.dtype}")
    out = out if out.shape == (n,) else out.resize_(n)
    return out.copy_(_permutation(n, next_draw(generator)))


@planned(words=("draw",))
def _permutation(plan: Planner, n: int, draw: Sequence[Scalar]) -> Tensor:
    """With 64-bit keys, ties are too rare to favour any order."""
    keys = plan.empty((n,), torch.int64)
    store(plan, [keys], [DRAW.bits(64).cast(dtypes.int64)], leaves_after(draw))
    return first_of(plan, keys, n, 0, False)[1]


@composite(aten.multinomial.default)
def multinomial(weights: Tensor, count: int, replacement: bool = False, *, generator: Generator | None = None) -> Any:
    if weights.dim() not in (1, 2):
        raise RuntimeError("prob_dist must be 1 or 2 dim")
    if not weights.is_floating_point():
        raise RuntimeError(f"multinomial only supports floating-point dtypes for input, got: {weights.dtype}")
    if count <= 0:
        raise RuntimeError("cannot sample n_sample <= 0 samples")
    if not replacement and count > weights.size(-1):
        raise RuntimeError("cannot sample n_sample > prob_dist.size(-1) samples without replacement")
    if weights.size(-1) > 2**24:
        raise RuntimeError("number of categories cannot exceed 2^24")
    lowest, highest = weights.aminmax(dim=-1, keepdim=True)
    races = count == 1 or not replacement
    for low, high in torch.cat([lowest, highest], -1).view(-1, 2).tolist():
        if not (low >= 0 and high < math.inf):
            if races:
                raise RuntimeError("probability tensor contains either `inf`, `nan` or element < 0")
            fault = "= infinity or NaN" if low >= 0 else "< 0"
            raise RuntimeError(f"invalid multinomial distribution (encountering probability entry {fault})")
        if not high:
            raise RuntimeError("invalid multinomial distribution (sum of probabilities <= 0)")
    draw = next_draw(generator)
    return _race(weights, count, draw) if races else _with_replacement(weights, highest, count, draw)


@composite(aten.multinomial.out)
def multinomial_out(weights: Tensor, *arguments: Any, generator: Generator | None = None, out: Tensor) -> Tensor:
    if out.dtype != torch.int64:
        raise RuntimeError(f"multinomial expects Long tensor out, got: {out.dtype}")
    return deliver(multinomial(weights, *arguments, generator=generator), out)


@planned(words=("draw",))
def _race(plan: Planner, weights: Tensor, count: int, draw: Sequence[Scalar]) -> Tensor:
    """Each category waits an exponential time at its own rate. In logarithms, no small weight rounds to zero."""
    real, leaves = distributions.precision(dtype_of(weights.dtype)), leaves_after(draw)
    scores = plan.empty(weights.shape, torch.promote_types(weights.dtype, torch.float32))
    wait = distributions.exponential(DRAW, real, constant(1, real))
    store(plan, [scores], [apply("log", leaves.read(weights, real)) - apply("log", wait)], leaves)
    return first_of(plan, scores, count, weights.dim() - 1, True)[1]


@planned(words=("draw",))
def _with_replacement(plan: Planner, weights: Tensor, highest: Tensor, count: int, draw: Sequence[Scalar]) -> Tensor:
    """Shares are integers: totals of floats, added in parallel, could step up at a category of weight zero."""
    shares, totals = (plan.empty(weights.shape, torch.int64) for _ in range(2))
    leaves = Leaves()
    share = leaves.read(weights) / leaves.read(highest)
    plan.broadcast([shares], [share * leaves.read(2.0 ** (62 - weights.size(-1).bit_length()), share.dtype)], leaves)
    scan(plan, "sum", shares, -1, [totals])
    tickets, result = (plan.empty((*weights.shape[:-1], count), torch.int64) for _ in range(2))
    leaves = leaves_after(draw)
    total = leaves.read(totals[..., -1:], dtypes.uint64)
    store(plan, [tickets], [distributions.integers(DRAW, dtypes.int64, constant(0, dtypes.uint64), total)], leaves)
    plan.run(SearchProblem(operand(totals), operand(tickets), operand(result), True), [totals, tickets], [result])
    return result
