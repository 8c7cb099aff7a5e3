"""Reflection and replication padding. torch makes circular padding from copies."""

from collections.abc import Sequence

from torch import Tensor

from clgen.kernels.resample import PaddingProblem
from torch_bridge.operators.checks import check_tensor
from torch_bridge.operators.machinery import Planner, aten, format_strides, on_cpu, operand, planned, suggested_format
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
