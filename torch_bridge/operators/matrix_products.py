"""Matrix products, as problems of the gemm family."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from clgen.ir.expressions import Expression, accumulated, apply, where
from clgen.kernels.gemm import GemmProblem
from torch_bridge.compat.private import OpOverload
from torch_bridge.device.tensors import dtype_of
from torch_bridge.dispatch import Leaves, Planner, aten, on_cpu, operand, planned
from torch_bridge.operators import precision
from torch_bridge.operators.pointwise.activations import gelu
from torch_bridge.operators.unpacking import Unpacked

_FACTORS = ("alpha", "beta")
_product = partial(planned, setting=precision.of_products)


def multiply(
    plan: Planner,
    out: Tensor,
    left: Tensor | Unpacked,
    right: Tensor | Unpacked,
    epilogue: Expression | None = None,
    leaves: Leaves | None = None,
) -> Tensor:
    leaves = leaves or Leaves()
    allowed = precision.of_products() if left.dtype is torch.float32 else "full"
    extras = tuple(map(operand, leaves.tensors))
    first, second = (each.prologue() if isinstance(each, Unpacked) else operand(each) for each in (left, right))
    problem = GemmProblem(first, second, operand(out), extras, epilogue, allowed)
    tensors = [tensor for each in (left, right) for tensor in (each.tensors if isinstance(each, Unpacked) else [each])]
    unpacking = [value for each in (left, right) if isinstance(each, Unpacked) for value in each.scalars]
    scalars = leaves.scalars[: len(problem.scalars) - len(unpacking)] + unpacking
    plan.run(problem, tensors + leaves.tensors, [out], scalars)
    return out


def _multiply_add(
    plan: Planner,
    out: Tensor,
    addend: Tensor,
    left: Tensor,
    right: Tensor,
    beta: Any,
    alpha: Any,
    activation: Callable[[Expression], Expression] = lambda value: value,
) -> Tensor:
    total, leaves = dtype_of(left.dtype).accumulator, Leaves()
    product = leaves.read(alpha, total) * accumulated(total)
    weight = leaves.read(beta, total)
    # With beta = 0 the addend may be uninitialised, so its NaN must not spread.
    added = where(weight.equals(0), 0, weight * leaves.read(addend.expand(out.shape), total))
    return multiply(plan, out, left, right, activation(product + added), leaves)


def check_depths(left: Tensor, right: Tensor) -> None:
    if left.size(-1) != right.size(-2):
        shapes = ("x".join(map(str, factor.shape)) for factor in (left, right))
        raise RuntimeError("mat1 and mat2 shapes cannot be multiplied ({} and {})".format(*shapes))


def _result(plan: Planner, left: Tensor, right: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """The product's tensor, for factors whose ranks and dtypes are already checked."""
    if left.dim() == 3 and (right.size(0), right.size(1)) != (left.size(0), left.size(2)):
        raise RuntimeError(
            f"Expected size for first two dimensions of batch2 tensor to be: [{left.size(0)}, {left.size(2)}] "
            f"but got: [{right.size(0)}, {right.size(1)}]."
        )
    check_depths(left, right)
    return plan.empty((*left.shape[:-1], right.size(-1)), dtype or left.dtype)


def _declare(plain: OpOverload, with_addend: OpOverload) -> None:
    @_product(plain)
    def product(plan: Planner, left: Tensor, right: Tensor) -> Tensor:
        on_cpu(plain, left, right)
        return multiply(plan, _result(plan, left, right), left, right)

    @_product(with_addend, scalars=_FACTORS)
    def add(plan: Planner, addend: Tensor, left: Tensor, right: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
        on_cpu(with_addend, addend, left, right, beta=beta, alpha=alpha)
        return _multiply_add(plan, _result(plan, left, right), addend, left, right, beta, alpha)


_declare(aten.mm.default, aten.addmm.default)
_declare(aten.bmm.default, aten.baddbmm.default)


@_product(aten._int_mm.default)
def int_mm(plan: Planner, left: Tensor, right: Tensor) -> Tensor:
    dtype = on_cpu(aten._int_mm.default, left, right).dtype
    if left.dtype != right.dtype:
        left, right = plan.cast(left, torch.int16), plan.cast(right, torch.int16)
    return multiply(plan, _result(plan, left, right, dtype), left, right)


@_product(aten._addmm_activation.default, scalars=_FACTORS)
def addmm_activation(
    plan: Planner, addend: Tensor, left: Tensor, right: Tensor, *, beta: Any = 1, alpha: Any = 1, use_gelu: bool = False
) -> Tensor:
    def activation(value: Expression) -> Expression:
        return gelu(value, "none") if use_gelu else apply("maximum", value, 0)

    on_cpu(aten._addmm_activation.default, addend, left, right, beta=beta, alpha=alpha, use_gelu=use_gelu)
    return _multiply_add(plan, _result(plan, left, right), addend, left, right, beta, alpha, activation)


@_product(aten.addbmm.default, scalars=_FACTORS)
def addbmm(plan: Planner, addend: Tensor, left: Tensor, right: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """The sum over the batch is part of one deeper product."""
    on_cpu(aten.addbmm.default, addend, left, right, beta=beta, alpha=alpha)
    if left.size(0) != right.size(0):
        raise RuntimeError(
            f"batch1 and batch2 must have same number of batches, got {left.size(0)} and {right.size(0)}"
        )
    if left.size(2) != right.size(1):
        raise RuntimeError(
            f"Incompatible matrix sizes for bmm ({left.size(1)}x{left.size(2)} and {right.size(1)}x{right.size(2)})"
        )
    depth = left.size(0) * left.size(2)
    left = plan.reshape(left.transpose(0, 1), (left.size(1), depth))
    right = plan.reshape(right, (depth, right.size(2)))
    return _multiply_add(plan, _result(plan, left, right), addend, left, right, beta, alpha)


def _vector_result(plan: Planner, matrix: Tensor, vector: Tensor, addend: Tensor | None = None) -> Tensor:
    length = matrix.size(0) if addend is None or addend.numel() == 1 else addend.size(0)
    if (length, vector.size(0)) != matrix.shape:
        raise RuntimeError(
            f"size mismatch, got input ({length}), mat ({matrix.size(0)}x{matrix.size(1)}), vec ({vector.size(0)})"
        )
    return plan.empty((length,), matrix.dtype)


@_product(aten.mv.default)
def mv(plan: Planner, matrix: Tensor, vector: Tensor) -> Tensor:
    on_cpu(aten.mv.default, matrix, vector)
    out = _vector_result(plan, matrix, vector)
    multiply(plan, out[:, None], matrix, vector[:, None])
    return out


@_product(aten.addmv.default, scalars=_FACTORS)
def addmv(plan: Planner, addend: Tensor, matrix: Tensor, vector: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    on_cpu(aten.addmv.default, addend, matrix, vector, beta=beta, alpha=alpha)
    out = _vector_result(plan, matrix, vector, addend)
    _multiply_add(plan, out[:, None], addend.expand(out.shape)[:, None], matrix, vector[:, None], beta, alpha)
    return out


@_product(aten.addr.default, scalars=_FACTORS, casts=True)
def addr(plan: Planner, addend: Tensor, left: Tensor, right: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    dtype: torch.dtype = on_cpu(aten.addr.default, addend, left, right, beta=beta, alpha=alpha).dtype
    left, right = plan.cast(left, dtype)[:, None], plan.cast(right, dtype)[None]
    return _multiply_add(plan, _result(plan, left, right), addend, left, right, beta, alpha)
