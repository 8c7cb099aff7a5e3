"""`flex_attention` on the attention kernels, with its score and mask functions as expressions inside them.

What has no expression runs torch's unfused form on the device, which stores the scores.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from clgen.ir import dtypes
from clgen.ir.expressions import Expression, accumulated, constant, walk, where
from clgen.ir.layout import dense_strides
from clgen.kernels.attention import AttentionBackwardProblem, AttentionProblem
from torch_bridge.compat import flex_attention as compat
from torch_bridge.compat import private
from torch_bridge.device.state import DEVICE_TYPE
from torch_bridge.device.tensors import dtype_of
from torch_bridge.dispatch import Planner, Scalar, operand, planned
from torch_bridge.integrations.flex_attention.tracing import Tracer, Untraceable

Function = Callable[..., Any]

_DTYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


@dataclass(frozen=True)
class _Form:
    """The problem's expressions, as one argument of a planned function."""

    seen: Expression | None
    score: Expression | None
    slope: Expression | None

    def fields(self, tables: Sequence[Tensor]) -> dict[str, Any]:
        return vars(self) | {"tables": tuple(map(operand, tables))}


@dataclass(frozen=True)
class _Traced:
    """`tables` are positions among the captured values, or a function's own constants."""

    form: _Form
    tables: Sequence[int | Tensor]
    numbers: Sequence[Any]


def adapt(module: ModuleType) -> None:
    compat.serve(module, _forward, _backward, _under_autocast)


def _under_autocast(query: Tensor, key: Tensor, value: Tensor, *others: Any) -> Any:
    dtype = torch.get_autocast_dtype(DEVICE_TYPE)
    with private.without_autocast():
        low: Any = (each if each.dtype is torch.float64 else each.to(dtype) for each in (query, key, value))
        return compat.flex_attention(*low, *others)


def _forward(*arguments: Any) -> Any:
    query, key, value, score, blocks, scale, _, *captured = arguments
    of_score, of_mask = (*captured, (), ())[:2]
    if fused := _fused_arguments(query, key, value, (score, blocks[-1], None), scale, of_score, of_mask):
        return _attend(query, *fused)
    return compat.sdpa_dense(*arguments)


def _backward(*arguments: Any) -> Any:
    query, key, value, output, logsumexp, gradient, of_logsumexp, score, joint, blocks, scale, _, *captured = arguments
    wanted = _differentiated(joint, len(captured[0]))
    is_plain = joint is not None and gradient is not None and of_logsumexp is None and not any(wanted)
    if is_plain and (fused := _fused_arguments(query, key, value, (score, blocks[-1], joint), scale, *captured)):
        of_query, *shared = _gradients(query, *fused, output, logsumexp, gradient)
        return of_query, *(each.sum_to_size(len(key), *each.shape[1:]) for each in shared), (None,) * len(wanted)
    # The unfused form goes by `requires_grad`, which a compiled graph's tensors have lost.
    marked = (each.detach().requires_grad_() if it else each for each, it in zip(captured[0], wanted, strict=True))
    arguments = *arguments[:-2], tuple(marked), captured[1]
    return compat.sdpa_dense_backward(*arguments)


def _differentiated(joint: Any, count: int) -> list[bool]:
    """For which of the captured values the score's joint graph gives a gradient."""
    results = private.tree_leaves(joint.graph.output_node().args) if joint else []
    return [each is not None for each in results[5:]] or [False] * count


def _fused_arguments(
    query: Tensor, key: Tensor, value: Tensor, functions: Any, scale: float, of_score: Any, of_mask: Any
) -> tuple[Any, ...] | None:
    tensors, captured = (query, key, value), (*of_score, *of_mask)
    if query.dtype not in _DTYPES or any(each.dtype != query.dtype or not each.numel() for each in tensors):
        return None
    if any(isinstance(it, Tensor) and not _is_table(it) and it.numel() != 1 for it in captured):
        return None  # neither a table on the device nor a number
    kinds = tuple((it.dtype, it.shape) if _is_table(it) else _by_value(it) for it in captured)
    traced = _trace(functions, torch.promote_types(query.dtype, torch.float32), kinds, len(of_score))
    if traced is None or len(key) not in (1, len(query)):
        return None
    tables = [(captured[each] if isinstance(each, int) else each).contiguous().view(-1) for each in traced.tables]
    key, value = (each.expand(len(query), -1, -1, -1) for each in (key, value))
    return key, value, tables, [float(scale), *traced.numbers], traced.form


def _is_table(value: Any) -> bool:
    return isinstance(value, Tensor) and value.device.type == DEVICE_TYPE


def _by_value(value: Any) -> Any:
    """With its type, since 1 equals 1.0."""
    return (value.dtype, None, value.item()) if isinstance(value, Tensor) else (type(value), None, value)


@functools.lru_cache(maxsize=256)
def _trace(functions: tuple[Function, ...], real: torch.dtype, kinds: Any, score_count: int) -> _Traced | None:
    """`functions` are the score, the mask, and the score's joint graph or None."""
    tracer, positions, captured, dtype = Tracer(real), {}, [], dtype_of(real)
    try:
        for at, (kind, shape, *number) in enumerate(kinds):
            if shape is not None:
                positions[len(tracer.tables)] = at
                captured.append(tracer.captured(torch.empty((), dtype=kind, device=DEVICE_TYPE).expand(shape)))
            else:
                is_tensor = isinstance(kind, torch.dtype)
                captured.append(torch.tensor(number[0], dtype=kind, device="cpu") if is_tensor else number[0])
        (score, mask, joint), place, of_score = functions, (tracer.score, *tracer.position), captured[:score_count]
        seen = tracer.trace(mask, (*tracer.position, *captured[score_count:]), dtypes.bool_)
        modified = tracer.trace(score, (*place, *of_score), dtype)
        slope = tracer.trace(joint, (*place, tracer.one, *of_score), dtype) if joint is not None else None
    except Untraceable:
        return None
    is_modified = modified is not accumulated(dtype)
    expressions = (
        None if seen is constant(True, dtypes.bool_) else seen,
        modified if is_modified else None,
        slope if is_modified and slope is not constant(1, dtype) else None,
    )
    read = {node.value for node in walk(each for each in expressions if each is not None) if node.operator == "scalar"}
    numbers = [number if at in read else 0 for at, number in enumerate(tracer.numbers, 1)]  # the others are integers
    return _Traced(_Form(*expressions), [positions.get(at, table) for at, table in enumerate(tracer.tables)], numbers)


@planned(words=("numbers",))
def _attend(
    plan: Planner, query: Tensor, key: Tensor, value: Tensor, tables: list[Tensor], numbers: list[Scalar], form: _Form
) -> tuple[Tensor, ...]:
    """The statistics are to the base 2."""
    shape, real = (*query.shape[:3], value.size(3)), torch.promote_types(query.dtype, torch.float32)
    output = plan.empty(shape, query.dtype, dense_strides(shape, operand(query).order))
    peak, excess, logsumexp = (plan.empty(shape[:3], real) for _ in range(3))
    problem = AttentionProblem(operand(query), operand(key), operand(value), operand(output), **form.fields(tables))
    plan.run(problem, [query, key, value, *tables], [output, peak, excess, logsumexp], numbers[: len(problem.scalars)])
    plan.map(lambda top, whole: where(whole.equals(-math.inf), whole, top / math.log(2)), peak, peak, logsumexp)
    return output, plan.map(lambda whole: whole / math.log(2), logsumexp, logsumexp), peak


@planned(words=("numbers",))
def _gradients(
    plan: Planner,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    tables: list[Tensor],
    numbers: list[Scalar],
    form: _Form,
    output: Tensor,
    logsumexp: Tensor,
    gradient: Tensor,
) -> tuple[Tensor, ...]:
    peak, excess = (plan.empty(logsumexp.shape, logsumexp.dtype) for _ in range(2))
    plan.map(lambda whole: where(whole.equals(-math.inf), 0, whole * math.log(2)), peak, logsumexp)
    plan.fill(excess, 0)
    results = tuple(map(plan.empty_like, (query, key, value)))
    problem = AttentionBackwardProblem(
        operand(query),
        operand(key),
        operand(value),
        operand(output),
        gradient=operand(gradient),
        results=tuple(map(operand, results)),
        **form.fields(tables),
    )
    inputs = [query, key, value, *tables, output, peak, excess, gradient]
    plan.run(problem, inputs, results, numbers[: len(problem.scalars)])
    return results
