"""The LU factorisation, and the solutions, inverses and determinants that come from it."""

import functools
from typing import Any

import torch
from torch import Tensor

from clgen.ir.expressions import counter, where
from torch_bridge.compat import private
from torch_bridge.compat.private import OpOverload
from torch_bridge.dispatch import Planner, aten, composite, on_cpu, planned
from torch_bridge.operators.linear_algebra import steps
from torch_bridge.operators.linear_algebra.checks import check_info, check_pivots, check_square, system_batch

Tensors = tuple[Tensor, ...]


@planned()
def _factor(plan: Planner, x: Tensor, exchanges: bool = True) -> Tensors:
    on_cpu(aten.linalg_lu_factor_ex.default, x)
    packed, batch = steps.working_copy(plan, x), x.shape[:-2]
    pivots, info = plan.empty((*batch, min(x.shape[-2:])), torch.int32), plan.empty(batch, torch.int32)
    steps.lu(plan, packed, pivots, info, exchanges)
    return packed, pivots, info


@composite(aten.linalg_lu_factor_ex.default)
def lu_factor(x: Tensor, *, pivot: bool = True, check_errors: bool = False) -> Tensors:
    packed, pivots, info = _factor(x, pivot)
    if check_errors:
        check_info("torch.linalg.lu_factor_ex", info)
    return packed, pivots, info


@planned(aten.lu_unpack.default)
def lu_unpack(plan: Planner, packed: Tensor, pivots: Tensor, data: bool = True, permutation: bool = True) -> Tensors:
    on_cpu(aten.lu_unpack.default, packed, pivots, data, permutation)
    *batch, rows, columns = packed.shape
    results = [plan.empty((0,), packed.dtype) for _ in range(3)]
    if permutation:
        check_pivots("lu_unpack", packed, pivots)
        results[0] = steps.identity(plan, (*batch, rows, rows), packed.dtype, column_major=False)
        steps.exchange(plan, results[0], pivots, backward=True)
    if data:
        rank = min(rows, columns)
        results[1] = steps.triangle(plan, plan.empty((*batch, rows, rank), packed.dtype), packed, upper=False)
        results[2] = steps.triangle(plan, plan.empty((*batch, rank, columns), packed.dtype), packed, upper=True)
    return tuple(results)


@planned(aten.linalg_lu.default)
def lu(plan: Planner, x: Tensor, *, pivot: bool = True) -> Any:
    on_cpu(aten.linalg_lu.default, x)
    return lu_unpack.planner(plan, *_factor.planner(plan, x, pivot)[:2], True, pivot)


def _solve_in_place(plan: Planner, x: Tensor, packed: Tensor, pivots: Tensor, transposed: bool) -> None:
    if transposed:
        steps.substitute(plan, x, packed.mT, upper=False)
        steps.substitute(plan, x, packed.mT, upper=True, unit_diagonal=True)
        steps.exchange(plan, x, pivots, backward=True)
    else:
        steps.exchange(plan, x, pivots)
        steps.substitute(plan, x, packed, upper=False, unit_diagonal=True)
        steps.substitute(plan, x, packed, upper=True)


@planned(aten.linalg_lu_solve.default)
def lu_solve(
    plan: Planner, packed: Tensor, pivots: Tensor, sides: Tensor, *, left: bool = True, adjoint: bool = False
) -> Tensor:
    on_cpu(aten.linalg_lu_solve.default, packed, pivots, sides)
    result = steps.working_copy(plan, sides, system_batch("linalg.lu_solve", packed, sides, left), column_major=left)
    check_pivots("linalg.lu_solve", packed, pivots)
    packed = steps.conjugated(plan, packed) if adjoint else packed
    _solve_in_place(plan, result if left else result.mT, packed, pivots, transposed=left == adjoint)
    return result


@functools.cache
def _transposes_on_cpu(overload: OpOverload) -> bool:
    x = torch.tensor([[2.0, 1.0], [0.0, 2.0]], dtype=torch.float32, device="cpu")
    results = overload(*[x for argument in private.schema(overload).arguments if not argument.kwarg_only])
    names = [result.name for result in private.schema(overload).returns]
    return not results[names.index("LU")][0, 1]


def _is_transposed(overload: OpOverload, x: Tensor) -> bool:
    """Whether torch's gradient of `overload` expects the factors of the transpose. That varies with torch's version."""
    return x.is_contiguous() and not x.is_complex() and _transposes_on_cpu(overload)


@planned()
def _solve(plan: Planner, x: Tensor, sides: Tensor, left: bool) -> Tensors:
    is_vector = sides.dim() == 1 or sides.shape == x.shape[:-1]
    on_cpu(aten._linalg_solve_ex.default, x, sides, left=left or not is_vector)
    batch = system_batch("linalg.solve", x, sides.unsqueeze(-1) if is_vector else sides, left)
    if is_vector:
        result = plan.copy(steps.matrices(plan, (*batch, x.size(-1)), x.dtype, column_major=bool(batch)), sides)
        columns = result.unsqueeze(-1)
    else:
        result = steps.working_copy(plan, sides, batch, column_major=left)
        columns = result if left else result.mT
    is_transposed = _is_transposed(aten._linalg_solve_ex.default, x)
    packed, pivots, info = _factor.planner(plan, x.mT if is_transposed else x)
    _solve_in_place(plan, columns, packed, pivots, transposed=left == is_transposed)
    return result, packed, pivots, info


@composite(aten._linalg_solve_ex.default)
def solve(x: Tensor, sides: Tensor, *, left: bool = True, check_errors: bool = False) -> Any:
    results = _solve(x, sides, left)
    if check_errors:
        check_info("torch.linalg.solve_ex", results[-1])
    return results


@planned()
def _invert(plan: Planner, x: Tensor) -> Tensors:
    on_cpu(aten.linalg_inv_ex.default, x)
    check_square("linalg.inv", x)
    (packed, pivots, info), inverse = _factor.planner(plan, x), steps.identity(plan, x.shape, x.dtype)
    _solve_in_place(plan, inverse, packed, pivots, transposed=False)
    return inverse, info


@composite(aten.linalg_inv_ex.default)
def invert(x: Tensor, *, check_errors: bool = False) -> Tensors:
    inverse, info = _invert(x)
    if check_errors:
        check_info("linalg.inv_ex", info)
    return inverse, info


@planned()
def _determinant_factors(plan: Planner, x: Tensor, name: str, overload: OpOverload) -> Tensors:
    """The numbers whose product is the determinant, and the factorisation. Each exchange of rows flips a sign."""
    on_cpu(overload, x)
    check_square(name, x)
    packed, pivots, _ = _factor.planner(plan, x.mT if _is_transposed(overload, x) else x)
    factors = plan.map(
        lambda value, pivot: where(pivot.cast(counter(0).dtype).equals(counter(0) + 1), value, -value),
        plan.empty(pivots.shape, x.dtype),
        packed.diagonal(0, -2, -1),
        pivots,
        counters=[[0] * (x.dim() - 2) + [1]],
    )
    return factors, packed, pivots


@composite(aten._linalg_det.default)
def determinant(x: Tensor) -> Tensors:
    factors, packed, pivots = _determinant_factors(x, "linalg.det", aten._linalg_det.default)
    return factors.prod(-1), packed, pivots


@composite(aten._linalg_slogdet.default)
def log_determinant(x: Tensor) -> Tensors:
    factors, packed, pivots = _determinant_factors(x, "linalg.slogdet", aten._linalg_slogdet.default)
    return factors.sgn().prod(-1), factors.abs().log().sum(-1), packed, pivots
