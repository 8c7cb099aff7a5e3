"""The steps that factorisations and solvers are planned from. Each changes its first tensor in place.

A kernel of the linalg family gets a narrow panel. Larger matrices are halved, which turns most of the work into
matrix products and keeps every launch short.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from clgen.ir.expressions import Expression, accumulated, apply, counter, element, where
from clgen.ir.layout import ceil_div, dense_strides
from clgen.kernels import linalg
from clgen.kernels.gemm import GemmProblem
from torch_bridge.device.tensors import dtype_of
from torch_bridge.dispatch import Planner, operand
from torch_bridge.operators.factories import diagonal_number, fill_identity

_PANEL = 32
_STRIP, _TALL = 8, 512  # a panel with so many rows goes in strips, which leaves most of it to a group for each column
_WORTH_PRODUCTS = 2**16  # elements; reflecting fewer is not worth the launches of the blocked form


def matrices(plan: Planner, shape: Sequence[int], dtype: torch.dtype, column_major: bool = True) -> Tensor:
    rank = len(shape)
    order = [*range(rank - 2), rank - 1, rank - 2] if column_major else None
    return plan.empty(shape, dtype, dense_strides(shape, order))


def working_copy(plan: Planner, x: Tensor, batch: Sequence[int] | None = None, column_major: bool = True) -> Tensor:
    shape = x.shape if batch is None else (*batch, *x.shape[-2:])
    return plan.copy(matrices(plan, shape, x.dtype, column_major), x)


def identity(plan: Planner, shape: Sequence[int], dtype: torch.dtype, column_major: bool = True) -> Tensor:
    return fill_identity(plan, matrices(plan, shape, dtype, column_major))


def triangle(plan: Planner, out: Tensor, x: Tensor, upper: bool) -> Tensor:
    """The upper triangle of the corner of `x` that fits `out`, or the lower one with ones on the diagonal."""
    corner, above = x[..., : out.size(-2), : out.size(-1)], counter(0)
    if upper:
        return plan.map(lambda value: where(above >= 0, value, 0), out, corner, counters=[diagonal_number(out)])
    return plan.map(
        lambda value: where(above < 0, value, above.equals(0).cast(value.dtype)),
        out,
        corner,
        counters=[diagonal_number(out)],
    )


def conjugated(plan: Planner, x: Tensor) -> Tensor:
    return plan.map(lambda value: apply("conjugate", value), plan.empty_like(x), x) if x.is_complex() else x


def substitute(plan: Planner, x: Tensor, factor: Tensor, upper: bool, unit_diagonal: bool = False) -> None:
    """Multiplies `x` by the inverse of a triangle of `factor`."""
    if not x.numel():
        return
    factor, side = _for_batch(factor, x, 2), linalg.longest_side(dtype_of(x.dtype))
    if x.size(-2) <= side:
        plan.run(linalg.SubstitutionProblem(operand(x), operand(factor), upper, unit_diagonal), [factor], [x])
        return
    head, tail = _halves(x.size(-2), side)
    solved, rest = (tail, head) if upper else (head, tail)
    substitute(plan, x[..., solved, :], factor[..., solved, solved], upper, unit_diagonal)
    _subtract_product(plan, x[..., rest, :], factor[..., rest, solved], x[..., solved, :])
    substitute(plan, x[..., rest, :], factor[..., rest, rest], upper, unit_diagonal)


def exchange(plan: Planner, x: Tensor, pivots: Tensor, first: int = 0, backward: bool = False) -> None:
    pivots = _for_batch(pivots, x, 1)
    plan.run(linalg.ExchangeProblem(operand(x), operand(pivots), first, backward), [pivots], [x])


def reflect(plan: Planner, x: Tensor, vectors: Tensor, scales: Tensor, adjoint: bool = False) -> None:
    """Multiplies `x` by the Q of a packed QR factorisation, or by its adjoint."""
    starts = range(0, scales.size(-1), _PANEL)
    for start in starts if adjoint else reversed(starts):
        part = scales[..., start : start + _PANEL]
        inputs, target = [vectors[..., start:, start : start + part.size(-1)], part], x[..., start:, :]
        if target.size(-1) >= _PANEL and target.size(-2) * target.size(-1) >= _WORTH_PRODUCTS:
            _reflect_at_once(plan, target, inputs[0], part, adjoint)
        else:
            problem = linalg.ReflectionProblem(operand(target), operand(inputs[0]), operand(part), adjoint)
            plan.run(problem, inputs, [target])


def _reflect_at_once(plan: Planner, x: Tensor, packed: Tensor, scales: Tensor, adjoint: bool) -> None:
    """The compact WY form: with S = diag(scales) V^H and U the strict upper triangle of S V, Q = I - V (I + U)^-1 S."""

    def scaled(scale: Expression, part: Expression) -> Expression:
        if not x.is_complex():
            return scale * part
        return (apply("conjugate", scale) if adjoint else scale) * apply("conjugate", part)

    vectors = triangle(plan, matrices(plan, packed.shape, x.dtype), packed, upper=False)
    rows = plan.map(scaled, plan.empty(vectors.mT.shape, x.dtype), scales.unsqueeze(-1), vectors.mT)
    overlaps = _product(plan, rows, x)
    substitute(plan, overlaps, _product(plan, rows, vectors), upper=not adjoint, unit_diagonal=True)
    _subtract_product(plan, x, vectors, overlaps)


def cholesky(plan: Planner, x: Tensor, info: Tensor) -> None:
    side = linalg.longest_side(dtype_of(x.dtype))

    def factorise(tall: Tensor, first: int) -> None:
        width = tall.size(-1)
        if width <= side:
            corner = tall[..., :width, :]
            plan.run(linalg.CholeskyProblem(operand(corner), operand(info), first), [], [corner, info])
            if tall.size(-2) > width:
                substitute(plan, tall[..., width:, :].mT, conjugated(plan, corner), upper=False)
            return
        head, tail = _halves(width, side)
        factorise(tall[..., head], first)
        beside = conjugated(plan, tall[..., tail.start : width, head]).mT
        _subtract_product(plan, tall[..., tail, tail], tall[..., tail, head], beside)
        factorise(tall[..., tail, tail], first + tail.start)

    factorise(x, 0)
    if x.size(-1) > side:
        plan.map(lambda value: where(counter(0) > 0, 0, value), x, x, counters=[diagonal_number(x)])


def lu(plan: Planner, x: Tensor, pivots: Tensor, info: Tensor, exchanges: bool) -> None:
    """A panel's exchanges go across the whole matrix at once. They are serial, so each is best made only twice."""
    rows = x.size(-2)

    def factorise(first: int, end: int) -> None:
        if end - first <= min(rows - first, _PANEL):
            panel, own = x[..., first:, first:end], pivots[..., first:end]
            problem = linalg.LuProblem(operand(panel), operand(own), operand(info), first, exchanges)
            plan.run(problem, [], [panel, own, info])
            for others in x[..., first:, :first], x[..., first:, end:]:
                if exchanges and others.numel():
                    exchange(plan, others, own, first)
            return
        middle = rows if end > rows else first + _halves(end - first, _PANEL)[1].start
        head, tail = slice(first, middle), slice(middle, end)
        factorise(first, middle)
        substitute(plan, x[..., head, tail], x[..., head, head], upper=False, unit_diagonal=True)
        if end <= rows:
            _subtract_product(plan, x[..., middle:, tail], x[..., middle:, head], x[..., head, tail])
            factorise(middle, end)

    factorise(0, x.size(-1))


def qr(plan: Planner, x: Tensor, scales: Tensor, width: int = _PANEL) -> None:
    for start in range(0, scales.size(-1), width):
        end = min(start + width, scales.size(-1))
        panel, part = x[..., start:, start:end], scales[..., start:end]
        if width > _STRIP and panel.size(-2) >= _TALL:
            qr(plan, panel, part, _STRIP)
        else:
            plan.run(linalg.QrProblem(operand(panel), operand(part)), [], [panel, part])
        reflect(plan, x[..., start:, end:], panel, part, adjoint=True)


def _product(plan: Planner, left: Tensor, right: Tensor) -> Tensor:
    result = plan.empty((*left.shape[:-1], right.size(-1)), left.dtype)
    plan.run(GemmProblem(operand(left), operand(right), operand(result)), [left, right], [result])
    return result


def _subtract_product(plan: Planner, x: Tensor, left: Tensor, right: Tensor) -> None:
    dtype = dtype_of(x.dtype)
    difference = element(0, dtype) - accumulated(dtype)
    plan.run(GemmProblem(operand(left), operand(right), operand(x), (operand(x),), difference), [left, right, x], [x])


def _halves(size: int, multiple: int) -> tuple[slice, slice]:
    middle = ceil_div(size, 2 * multiple) * multiple
    return slice(middle), slice(middle, None)


def _for_batch(tensor: Tensor, x: Tensor, rank: int) -> Tensor:
    """`tensor`, which has `rank` dimensions of its own, for each matrix of `x`."""
    return tensor.expand(*x.shape[:-2], *tensor.shape[-rank:])
