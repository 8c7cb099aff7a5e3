"""`nms`, `roi_align` and `roi_pool`."""

from typing import Any

import torch
from torch import Tensor

from clgen.kernels.regions import RegionProblem, SuppressionProblem
from torch_bridge.dispatch import Planner, Scalar, operand, planned
from torch_bridge.operators.checks import check_floating


def nms(boxes: Tensor, scores: Tensor, threshold: float) -> Tensor:
    if boxes.dim() != 2 or boxes.size(1) != 4 or scores.shape != boxes.shape[:1]:
        raise RuntimeError(
            f"nms needs boxes [N, 4] and scores [N], but got {list(boxes.shape)} and {list(scores.shape)}"
        )
    check_floating("nms", boxes)
    order = scores.argsort(stable=True, descending=True)
    return order[_kept(boxes[order], threshold)]


@planned(words=("threshold",))
def _kept(plan: Planner, boxes: Tensor, threshold: Scalar) -> Tensor:
    kept = plan.empty(boxes.shape[:1], torch.bool)
    plan.run(SuppressionProblem(operand(boxes)), [boxes], [kept], [threshold])
    return kept


def _pooled(plan: Planner, name: str, image: Tensor, boxes: Tensor, rows: int, columns: int) -> Tensor:
    check_floating(name, image)
    if image.dim() != 4 or boxes.dim() != 2 or boxes.size(1) != 5:
        raise RuntimeError(
            f"{name} needs an input [N, C, H, W] and rois [K, 5], not {list(image.shape)} and {list(boxes.shape)}"
        )
    if boxes.dtype != image.dtype:
        raise RuntimeError(f"{name} expected input and rois of the same type, but got {image.dtype} and {boxes.dtype}")
    return plan.empty((boxes.size(0), image.size(1), rows, columns), image.dtype)


@planned(words=("scale",))
def roi_align(
    plan: Planner, image: Tensor, boxes: Tensor, scale: Scalar, rows: int, columns: int, samples: int, aligned: bool
) -> Tensor:
    pooled = _pooled(plan, "roi_align", image, boxes, rows, columns)
    problem = RegionProblem(operand(image), operand(boxes), operand(pooled), "align", max(samples, 0), aligned)
    plan.run(problem, [boxes, image], [pooled], [scale])
    return pooled


def roi_align_backward(gradient: Tensor, boxes: Tensor, scale: float, rows: int, columns: int, *others: Any) -> Tensor:
    options = max(others[4], 0), others[5], torch.are_deterministic_algorithms_enabled()
    return _spread(gradient, boxes, scale, others[:4], *options)  # type: ignore[no-any-return]


@planned(words=("scale",))
def _spread(plan: Planner, gradient: Tensor, boxes: Tensor, scale: Scalar, shape: list[int], *options: Any) -> Tensor:
    totals = plan.fill(plan.empty(shape, torch.promote_types(gradient.dtype, torch.float32)), 0)
    problem = RegionProblem(operand(totals), operand(boxes), operand(gradient), "align_backward", *options)
    plan.run(problem, [boxes, gradient], [totals], [scale])
    return plan.cast(totals, gradient.dtype)


@planned(words=("scale",))
def roi_pool(
    plan: Planner, image: Tensor, boxes: Tensor, scale: Scalar, rows: int, columns: int
) -> tuple[Tensor, Tensor]:
    pooled = _pooled(plan, "roi_pool", image, boxes, rows, columns)
    winners = plan.empty(pooled.shape, torch.int32)
    plan.run(
        RegionProblem(operand(image), operand(boxes), operand(pooled), "max"),
        [boxes, image],
        [pooled, winners],
        [scale],
    )
    return pooled, winners


def roi_pool_backward(gradient: Tensor, boxes: Tensor, winners: Tensor, scale: float, *sizes: int) -> Tensor:
    batch, channels, height, width = sizes[2:]
    real = torch.promote_types(gradient.dtype, torch.float32)
    planes = boxes[:, :1].long() * channels + torch.arange(channels, device=boxes.device)
    places = planes[:, :, None, None] * (height * width) + winners.clamp(min=0)
    totals = gradient.new_zeros(batch * channels * height * width, dtype=real)
    totals.index_add_(0, places.flatten(), gradient.where(winners >= 0, 0).flatten().to(real))
    return totals.view(sizes[2:]).to(gradient.dtype)


_BINS, _IMAGE = "spatial_scale, pooled_height, pooled_width", "batch_size, channels, height, width"
KERNELS: dict[str, Any] = {
    "nms(dets, scores, iou_threshold)": nms,
    f"roi_align(input, rois, {_BINS}, sampling_ratio, aligned)": roi_align,
    f"_roi_align_backward(grad, rois, {_BINS}, {_IMAGE}, sampling_ratio, aligned)": roi_align_backward,
    f"roi_pool(input, rois, {_BINS})": roi_pool,
    f"_roi_pool_backward(grad, rois, argmax, {_BINS}, {_IMAGE})": roi_pool_backward,
}
