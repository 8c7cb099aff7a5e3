"""`grid_sample`. torch makes `affine_grid` from a matrix product."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from clgen.kernels.resample import GridSampleProblem
from torch_bridge.dispatch import Planner, aten, composite, operand, planned
from torch_bridge.operators.checks import check_floating, check_tensor

# In the order of torch's numbers for them.
_FILTERS = ("linear", "nearest", "cubic")
_PADDINGS = ("zeros", "border", "reflection")


def _checked(rank: int, image: Tensor, grid: Tensor, mode: int, padding: int, align_corners: bool) -> dict[str, Any]:
    """The options of the problem."""
    shapes = f"input with sizes {list(image.shape)} and grid with sizes {list(grid.shape)}"
    wrong = None
    if image.dim() != rank + 2 or grid.dim() != rank + 2:
        wrong = f"expected {rank + 2}D input and grid with same number of dimensions, but got {shapes}"
    elif image.size(0) != grid.size(0):
        wrong = f"expected grid and input to have same batch size, but got {shapes}"
    elif grid.size(-1) != rank:
        wrong = f"expected grid to have size {rank} in last dimension, but got grid with sizes {list(grid.shape)}"
    elif 0 in image.shape[2:]:
        wrong = f"expected input to have non-empty spatial dimensions, but input has sizes {list(image.shape)}"
    elif mode not in range(len(_FILTERS)) or padding not in range(len(_PADDINGS)):
        wrong = f"interpolation_mode and padding_mode must be 0, 1 or 2, but got {mode} and {padding}"
    elif (rank, _FILTERS[mode]) == (3, "cubic"):
        wrong = "bicubic interpolation only supports 4D input"
    elif image.dtype != grid.dtype:
        wrong = f"expected input and grid to have same dtype, but input has {image.dtype} and grid has {grid.dtype}"
    if wrong:
        raise RuntimeError(f"grid_sampler(): {wrong}")
    check_floating("grid_sampler", image)
    return {"filter": _FILTERS[mode], "padding": _PADDINGS[padding], "align_corners": align_corners}


@planned()
def _backward(
    plan: Planner,
    rank: int,
    deterministic: bool,
    gradient: Tensor,
    image: Tensor,
    grid: Tensor,
    mode: int,
    padding: int,
    align_corners: bool,
    wants_image: bool,
) -> tuple[Tensor | None, Tensor]:
    options = _checked(rank, image, grid, mode, padding, align_corners)
    check_tensor("grad_output", gradient, (*image.shape[:2], *grid.shape[1:-1]), image.dtype)
    return sampling_gradients(plan, gradient, image, grid, wants_image, deterministic, **options)


def sampling_gradients(
    plan: Planner, gradient: Tensor, image: Tensor, grid: Tensor, wants_image: bool, deterministic: bool, **options: Any
) -> tuple[Tensor | None, Tensor]:
    """Of the image and of the grid. `options` are the problem's."""
    shared, image_gradient = (operand(grid), operand(gradient)), None
    if wants_image:
        totals = plan.fill(plan.empty(image.shape, torch.promote_types(image.dtype, torch.float32)), 0)
        problem = GridSampleProblem(operand(totals), *shared, writes="image", deterministic=deterministic, **options)
        plan.run(problem, [grid, gradient], [totals])
        image_gradient = plan.cast(totals, image.dtype)
    grid_gradient = plan.empty(grid.shape, grid.dtype)
    problem = GridSampleProblem(operand(image), *shared, writes="grid", grid_gradient=operand(grid_gradient), **options)
    plan.run(problem, [grid, gradient, image], [grid_gradient])
    return image_gradient, grid_gradient


def _declare(rank: int) -> None:
    @planned(getattr(aten, f"grid_sampler_{rank}d").default)
    def grid_sample(plan: Planner, image: Tensor, grid: Tensor, *modes: Any) -> Tensor:
        options = _checked(rank, image, grid, *modes)
        result = plan.empty((*image.shape[:2], *grid.shape[1:-1]), image.dtype)
        plan.run(GridSampleProblem(operand(image), operand(grid), operand(result), **options), [grid, image], [result])
        return result

    @composite(getattr(aten, f"grid_sampler_{rank}d_backward").default)
    def grid_sample_backward(*arguments: Any) -> Any:
        wanted: Sequence[bool] = arguments[-1]
        return _backward(rank, torch.are_deterministic_algorithms_enabled(), *arguments[:-1], wanted[0])


_declare(2)
_declare(3)
