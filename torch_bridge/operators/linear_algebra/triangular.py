"""Triangular systems and the Cholesky factorisation."""

from typing import Any

import torch
from torch import Tensor

from torch_bridge.dispatch import Planner, aten, composite, on_cpu, planned
from torch_bridge.operators.linear_algebra import steps
from torch_bridge.operators.linear_algebra.checks import check_info, check_square, system_batch


@composite(aten.linalg_solve_triangular.default)
def solve_triangular(factor: Tensor, sides: Tensor, **options: bool) -> Any:
    return _solve_triangular(factor.resolve_neg(), sides.resolve_neg(), **options)  # torch leaves this to the kernel


@planned()
def _solve_triangular(
    plan: Planner, factor: Tensor, sides: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    on_cpu(aten.linalg_solve_triangular.default, factor, sides, upper=upper)
    result = _solutions(plan, "linalg.solve_triangular", factor, sides, left)
    factor = plan.cast(factor, result.dtype)
    if left:
        steps.substitute(plan, result, factor, upper, unitriangular)
    else:
        steps.substitute(plan, result.mT, factor.mT, not upper, unitriangular)
    return result


def _solutions(plan: Planner, name: str, factor: Tensor, sides: Tensor, left: bool = True) -> Tensor:
    """A copy of the right-hand sides, for the solutions to replace."""
    return steps.working_copy(plan, sides, system_batch(name, factor, sides, left))


@planned(aten.triangular_solve.default)
def triangular_solve(
    plan: Planner, sides: Tensor, factor: Tensor, upper: bool = True, transpose: bool = False, unit: bool = False
) -> tuple[Tensor, Tensor]:
    on_cpu(aten.triangular_solve.default, sides, factor)
    result = _solutions(plan, "triangular_solve", factor, sides)
    steps.substitute(plan, result, factor.mT if transpose else factor, upper != transpose, unit)
    return result, steps.working_copy(plan, factor, result.shape[:-2])


@planned()
def _cholesky(plan: Planner, x: Tensor, upper: bool) -> tuple[Tensor, Tensor]:
    on_cpu(aten.linalg_cholesky_ex.default, x)
    check_square("linalg.cholesky", x)
    factor, info = steps.working_copy(plan, x), plan.empty(x.shape[:-2], torch.int32)
    steps.cholesky(plan, factor.mT if upper else factor, info)
    return factor, info


@composite(aten.linalg_cholesky_ex.default)
def cholesky_with_info(x: Tensor, *, upper: bool = False, check_errors: bool = False) -> tuple[Tensor, Tensor]:
    factor, info = _cholesky(x, upper)
    if check_errors:
        check_info("linalg.cholesky_ex", info)
    return factor, info


@composite(*([aten.cholesky.default] if hasattr(aten, "cholesky") else []), casts=True)  # gone in torch 2.14
def cholesky(x: Tensor, upper: bool = False) -> Any:
    factor, info = _cholesky(x, upper)
    check_info("cholesky", info)
    return factor


def _solve_twice(plan: Planner, x: Tensor, factor: Tensor, upper: bool) -> Tensor:
    adjoint = steps.conjugated(plan, factor).mT
    steps.substitute(plan, x, adjoint if upper else factor, upper=False)
    steps.substitute(plan, x, factor if upper else adjoint, upper=True)
    return x


@planned(aten._cholesky_solve_helper.default)
def cholesky_solve(plan: Planner, sides: Tensor, factor: Tensor, upper: bool) -> Tensor:
    on_cpu(aten._cholesky_solve_helper.default, sides, factor, upper)
    return _solve_twice(plan, _solutions(plan, "cholesky_solve", factor, sides), factor, upper)


@planned()
def _cholesky_inverse(plan: Planner, factor: Tensor, upper: bool) -> Tensor:
    on_cpu(aten.cholesky_inverse.default, factor)
    check_square("cholesky_inverse", factor)
    return _solve_twice(plan, steps.identity(plan, factor.shape, factor.dtype), factor, upper)


@composite(aten.cholesky_inverse.default, casts=True)
def cholesky_inverse(factor: Tensor, upper: bool = False) -> Any:
    inverse = _cholesky_inverse(factor, upper)
    if factor.numel():
        has_zero, place = (factor.diagonal(0, -2, -1) == 0).max(-1)
        info = (has_zero * (place + 1)).to(torch.int32, memory_format=torch.contiguous_format)
        check_info("cholesky_inverse", info)
    return inverse
