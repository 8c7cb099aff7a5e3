"""Sliding windows as columns, and back: `unfold`, `fold`, and the gradient of `Tensor.unfold`."""

from collections.abc import Sequence

from torch import Tensor

from clgen.kernels.pool import pooled_size
from clgen.kernels.resample import FoldProblem
from torch_bridge.dispatch import Planner, aten, on_cpu, operand, planned, wrap_dim
from torch_bridge.operators.resampling.shapes import result_shape

Sizes = Sequence[int]


def _window_counts(sizes: Sizes, *geometry: Sizes) -> list[int]:
    return [
        pooled_size(size, kernel_size, stride, padding, dilation, ceil_mode=False)
        for size, kernel_size, dilation, padding, stride in zip(sizes, *geometry, strict=True)
    ]


@planned(aten.im2col.default)
def im2col(plan: Planner, image: Tensor, kernel_size: Sizes, dilation: Sizes, padding: Sizes, stride: Sizes) -> Tensor:
    geometry = kernel_size, dilation, padding, stride
    result = plan.empty(result_shape(aten.im2col.default, image.shape, 4, *geometry), image.dtype)
    on_cpu(aten.im2col.default, image, [1, 1], [1, 1], [0, 0], [1, 1])
    counts, (height, width) = _window_counts(image.shape[-2:], *geometry), image.shape[-2:]
    if any(padding):
        padded = plan.empty((*image.shape[:-2], height + 2 * padding[0], width + 2 * padding[1]), image.dtype)
        plan.copy(plan.fill(padded, 0).narrow(-2, padding[0], height).narrow(-1, padding[1], width), image)
        image = padded
    *outer, row, column = image.stride()
    steps = (*outer, row * dilation[0], column * dilation[1], row * stride[0], column * stride[1])
    windows = image.as_strided((*image.shape[:-2], *kernel_size, *counts), steps)
    plan.copy(result.view(windows.shape), windows)
    return result


@planned(aten.col2im.default)
def col2im(
    plan: Planner, columns: Tensor, sizes: Sizes, kernel_size: Sizes, dilation: Sizes, padding: Sizes, stride: Sizes
) -> Tensor:
    geometry = kernel_size, dilation, padding, stride
    result = plan.empty(result_shape(aten.col2im.default, columns.shape, 3, sizes, *geometry), columns.dtype)
    on_cpu(aten.col2im.default, columns, [1, 1], [1, 1], [1, 1], [0, 0], [1, 1])
    windows = columns.unflatten(-2, (result.size(-3), *kernel_size)).unflatten(-1, _window_counts(sizes, *geometry))
    windows = windows.movedim((-4, -3), (-2, -1))
    problem = FoldProblem(operand(windows), operand(result), tuple(stride), tuple(padding), tuple(dilation))
    plan.run(problem, [windows], [result])
    return result


@planned(aten.unfold_backward.default)
def unfold_backward(plan: Planner, gradient: Tensor, shape: Sequence[int], dim: int, size: int, step: int) -> Tensor:
    if step <= 0:
        raise ValueError(f"step is {step} but must be > 0")
    result, dim = plan.empty(shape, gradient.dtype), wrap_dim(dim, len(shape))
    if shape:
        windows, line = gradient.movedim(dim, -2), result.movedim(dim, -1)
    else:
        windows, line = gradient.view(1, size), result.view(1)
    plan.run(FoldProblem(operand(windows), operand(line), (step,), (0,), (1,)), [windows], [line])
    return result
