"""Max, average and adaptive pooling. torch expresses the one-dimensional operators by the two-dimensional ones."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from clgen.ir.layout import Shape
from clgen.kernels.pool import PoolBackwardProblem, PoolProblem, pooled_size
from torch_bridge.dispatch import (
    Planner,
    aten,
    declare_out,
    format_strides,
    on_cpu,
    operand,
    planned,
    suggested_format,
)
from torch_bridge.operators.checks import check_tensor

Sizes = Sequence[int]


class _Pooling:
    """One call's checked geometry, and its steps in either direction."""

    def __init__(self, name: str, rank: int, image: Tensor) -> None:
        self.name, self.rank, self.image = name, rank, image
        self.operator = "max" if "max" in name else "average"
        self.options: dict[str, Any] = {}
        self.shape: Shape = ()
        if image.dim() not in (rank + 1, rank + 2):
            raise RuntimeError(f"{name}: Expected {rank + 1}D or {rank + 2}D input, but got shape {list(image.shape)}")
        # Only the batch may be empty; an adaptive average lets the channels be so too.
        if 0 in image.shape[-rank if name == "_adaptive_avg_pool2d" else 1 if "adaptive" in name else -rank - 1 :]:
            raise RuntimeError(
                f"{name}: Expected input to have non-zero size for non-batch dimensions, but got {list(image.shape)}"
            )
        on_cpu(getattr(aten, name), image, [1] * rank)

    def fixed(self, kernel_size: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes, ceil_mode: bool) -> "_Pooling":
        given = {"kernel_size": kernel_size, "stride": stride or kernel_size, "padding": padding, "dilation": dilation}
        for option, sizes in given.items():
            values = (sizes,) if isinstance(sizes, int) else tuple(sizes)
            if len(values) not in (1, self.rank):
                raise RuntimeError(f"{self.name}: {option} must either be a single int, or a tuple of {self.rank} ints")
            if min(values) < (option != "padding"):
                wanted = "non-negative" if option == "padding" else "greater than zero"
                raise RuntimeError(f"{self.name}: {option} should be {wanted}, but got {list(values)}")
            self.options[option] = values * (self.rank // len(values))
        counts = []
        for size, kernel, step, pad, gap in zip(self.image.shape[-self.rank :], *self.options.values(), strict=True):
            if pad > kernel // 2:
                raise RuntimeError(
                    f"pad should be at most half of effective kernel size, but got pad={pad}, "
                    f"kernel_size={kernel} and dilation={gap}"
                )
            if self.name == "avg_pool3d" and size < kernel:
                raise RuntimeError(f"input image {list(self.image.shape[-3:])} smaller than kernel size {kernel_size}")
            counts.append(pooled_size(size, kernel, step, pad, gap, ceil_mode))
        self.shape = (*self.image.shape[: -self.rank], *counts)
        if min(counts) < 1:
            raise RuntimeError(
                f"Given input size: {list(self.image.shape)}. Calculated output size: {list(self.shape)}. "
                "Output size is too small"
            )
        return self

    def averaged(
        self,
        kernel_size: Sizes,
        stride: Sizes = (),
        padding: Sizes = (0,),
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> "_Pooling":
        if divisor_override == 0:
            raise RuntimeError("divisor must be not zero")
        self.fixed(kernel_size, stride, padding, (1,), ceil_mode)
        self.options |= {"count_include_pad": count_include_pad, "divisor": divisor_override}
        return self

    def adaptive(self, output_size: Sizes) -> "_Pooling":
        if len(output_size) != self.rank or min(output_size) < 0:
            raise RuntimeError(f"{self.name}: output_size must be {self.rank} sizes, but got {list(output_size)}")
        self.shape = (*self.image.shape[: -self.rank], *output_size)
        return self

    def forward(self, plan: Planner) -> Any:
        pooled = self._empty(plan, self.shape, self.image.dtype)
        indices = self._empty(plan, self.shape, torch.int64) if self.operator == "max" else None
        outputs = [pooled] if indices is None else [pooled, indices]
        plan.run(self._problem(PoolProblem, self.image, outputs), [self.image], outputs)
        return pooled if indices is None else (pooled, indices)

    def backward(self, plan: Planner, gradient: Tensor, indices: Tensor | None = None) -> Tensor:
        check_tensor("grad_output", gradient, self.shape, self.image.dtype)
        if indices is not None:
            check_tensor("indices", indices, self.shape, torch.int64)
        inputs = [gradient] if indices is None else [gradient, indices]
        result = self._empty(plan, self.image.shape, self.image.dtype)
        if not gradient.numel():
            return plan.fill(result, 0)
        plan.run(self._problem(PoolBackwardProblem, result, inputs), inputs, [result])
        return result

    def _problem(self, kind: Any, image: Tensor, pooled: Sequence[Tensor]) -> Any:
        return kind(self.operator, self.rank, operand(image), *map(operand, pooled), **self.options)

    def _empty(self, plan: Planner, shape: Sizes, dtype: torch.dtype) -> Tensor:
        keeps_format = len(shape) == self.rank + 2 and (self.rank == 2 or self.name == "max_pool3d_with_indices")
        return plan.empty(shape, dtype, format_strides(shape, suggested_format(self.image) if keeps_format else None))


def _declare(rank: int) -> None:
    maximum, average = f"max_pool{rank}d_with_indices", f"avg_pool{rank}d"
    adaptive_maximum, adaptive_average = f"adaptive_max_pool{rank}d", f"_adaptive_avg_pool{rank}d"

    def overload(name: str) -> Any:
        return getattr(aten, name).default

    @planned(overload(maximum))
    def max_pool(
        plan: Planner,
        image: Tensor,
        kernel_size: Sizes,
        stride: Sizes = (),
        padding: Sizes = (0,),
        dilation: Sizes = (1,),
        ceil_mode: bool = False,
    ) -> Any:
        return _Pooling(maximum, rank, image).fixed(kernel_size, stride, padding, dilation, ceil_mode).forward(plan)

    @planned(overload(f"{maximum}_backward"))
    def max_pool_backward(plan: Planner, gradient: Tensor, image: Tensor, *rest: Any) -> Tensor:
        *options, indices = rest
        return _Pooling(maximum, rank, image).fixed(*options).backward(plan, gradient, indices)

    @planned(overload(average))
    def avg_pool(plan: Planner, image: Tensor, *options: Any) -> Any:
        return _Pooling(average, rank, image).averaged(*options).forward(plan)

    @planned(overload(f"{average}_backward"))
    def avg_pool_backward(plan: Planner, gradient: Tensor, image: Tensor, *options: Any) -> Tensor:
        return _Pooling(average, rank, image).averaged(*options).backward(plan, gradient)

    @planned(overload(adaptive_maximum))
    def adaptive_max_pool(plan: Planner, image: Tensor, output_size: Sizes) -> Any:
        return _Pooling(adaptive_maximum, rank, image).adaptive(output_size).forward(plan)

    @planned(overload(f"{adaptive_maximum}_backward"))
    def adaptive_max_pool_backward(plan: Planner, gradient: Tensor, image: Tensor, indices: Tensor) -> Tensor:
        pooling = _Pooling(adaptive_maximum, rank, image).adaptive(gradient.shape[-rank:])
        return pooling.backward(plan, gradient, indices)

    @planned(overload(adaptive_average))
    def adaptive_avg_pool(plan: Planner, image: Tensor, output_size: Sizes) -> Any:
        return _Pooling(adaptive_average, rank, image).adaptive(output_size).forward(plan)

    @planned(overload(f"{adaptive_average}_backward"))
    def adaptive_avg_pool_backward(plan: Planner, gradient: Tensor, image: Tensor) -> Tensor:
        return _Pooling(adaptive_average, rank, image).adaptive(gradient.shape[-rank:]).backward(plan, gradient)

    # These out= forms have other names than their functional ones, so they are not derived.
    declare_out(getattr(aten, f"adaptive_avg_pool{rank}d").out, adaptive_avg_pool)
    if rank == 3:
        declare_out(aten.adaptive_avg_pool3d_backward.grad_input, adaptive_avg_pool_backward)


_declare(2)
_declare(3)
