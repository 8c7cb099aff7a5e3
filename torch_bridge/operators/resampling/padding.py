"""Reflection, replication and constant padding. torch makes circular padding from copies."""

from collections.abc import Sequence

from torch import Tensor

from clgen.kernels.resample import PaddingProblem
from torch_bridge.dispatch import (
    Planner,
    Scalar,
    aten,
    format_strides,
    on_cpu,
    operand,
    planned,
    suggested_format,
)
from torch_bridge.operators.checks import check_fits, check_tensor
from torch_bridge.operators.resampling.shapes import result_shape


def _declare(name: str, mode: str, rank: int) -> None:
    overload = getattr(aten, name).default

    def empty(plan: Planner, image: Tensor, shape: Sequence[int]) -> Tensor:
        return plan.empty(shape, image.dtype, format_strides(shape, suggested_format(image)))

    def run(plan: Planner, source: Tensor, result: Tensor, padding: Sequence[int], backward: bool) -> Tensor:
        before = tuple(padding[-2::-2])
        plan.run(PaddingProblem(operand(source), operand(result), mode, before, backward), [source], [result])
        return result

    @planned(overload)
    def pad(plan: Planner, image: Tensor, padding: Sequence[int]) -> Tensor:
        shape = result_shape(overload, image.shape, rank + 2, padding)
        if not image.dtype.is_floating_point:
            on_cpu(overload, image, [0] * len(padding))
        return run(plan, image, empty(plan, image, shape), padding, backward=False)

    @planned(getattr(aten, f"{name}_backward").default)
    def pad_backward(plan: Planner, gradient: Tensor, image: Tensor, padding: Sequence[int]) -> Tensor:
        shape = result_shape(overload, image.shape, rank + 2, padding)
        check_tensor("grad_output", gradient, shape, image.dtype)
        return run(plan, gradient, empty(plan, image, image.shape), padding, backward=True)


for _rank in (1, 2, 3):
    _declare(f"reflection_pad{_rank}d", "reflect", _rank)
    _declare(f"replication_pad{_rank}d", "replicate", _rank)


@planned(aten.constant_pad_nd.default, scalars=("value",), takes_float8=True)
def constant_pad(plan: Planner, x: Tensor, pad: Sequence[int], value: Scalar | int = 0) -> Tensor:
    on_cpu(lambda tensor: aten.constant_pad_nd.default(tensor, [0] * len(pad)), x)
    margins = [(x.dim() - 1 - at, pad[2 * at], pad[2 * at + 1]) for at in range(len(pad) // 2)]
    for dim, before, after in margins:
        if before < 0:
            x = x.narrow(dim, -before, x.shape[dim] + before)
        if after < 0:
            x = x.narrow(dim, 0, x.shape[dim] + after)
    if all(width <= 0 for width in pad):
        return plan.copy(plan.empty_like(x), x)
    check_fits(value, x.dtype)
    shape, inside = list(x.shape), [slice(None)] * x.dim()
    for dim, before, after in margins:
        inside[dim] = slice(max(before, 0), max(before, 0) + shape[dim])
        shape[dim] += max(before, 0) + max(after, 0)
    result = plan.fill(plan.empty(shape, x.dtype, format_strides(shape, suggested_format(x))), value)
    plan.copy(result[tuple(inside)], x)
    return result
