"""The negative log-likelihood loss, which cross entropy is made of."""

from typing import Any

import torch
from torch import Tensor

from clgen.ir import dtypes
from clgen.ir.expressions import counter, where
from clgen.kernels.index import ClassLossProblem
from torch_bridge.dispatch import Leaves, Planner, aten, operand, planned
from torch_bridge.operators.checks import check_floating
from torch_bridge.operators.losses import MEAN, NONE, reduction_name


def _checked_targets(name: str, scores: Tensor, targets: Tensor, weights: Tensor | None) -> Tensor:
    """The targets, with the shape of the scores less their class dimension."""
    if name == "nll_loss2d":
        if scores.dim() != 4 or targets.dim() != 3:
            raise RuntimeError(
                "only batches of spatial inputs (4D tensors) and targets (3D tensors) are supported, "
                f"but got {scores.dim()}D and {targets.dim()}D"
            )
    elif scores.dim() not in (1, 2):
        raise RuntimeError("input tensor should be 1D or 2D")
    elif targets.dim() > 1:
        raise RuntimeError("0D or 1D target tensor expected, multi-target not supported")
    elif scores.dim() == 1 and targets.dim() == 1:
        if len(targets) != 1:
            raise ValueError(f"For 1D input, 1D target must have size 1, but got target size: {len(targets)}")
        targets = targets.view(())
    classes, *positions = _classes_first(scores).shape
    if list(targets.shape) != positions:
        raise RuntimeError(f"size mismatch (got input: {list(scores.shape)}, target: {list(targets.shape)})")
    if weights is not None and (weights.dim() > 1 or weights.numel() != classes):
        raise RuntimeError(
            f"weight tensor should be defined either for all {classes} classes or no classes "
            f"but got weight tensor of shape: {list(weights.shape)}"
        )
    check_floating(name, scores)
    if targets.dtype not in (torch.int64, torch.uint8):
        raise RuntimeError(f"expected target dtype to be Long or Byte, but got {targets.dtype}")
    if weights is not None and weights.dtype != scores.dtype:
        raise RuntimeError(f"expected scalar type {scores.dtype} but found {weights.dtype}")
    return targets


def _classes_first(scores: Tensor) -> Tensor:
    return scores.transpose(0, 1) if scores.dim() > 1 else scores


def _declare(name: str) -> None:
    @planned(getattr(aten, f"{name}_forward").default)
    def forward(
        plan: Planner, scores: Tensor, targets: Tensor, weights: Tensor | None, reduction: int, ignore_index: int
    ) -> tuple[Tensor, Tensor]:
        targets = _checked_targets(name, scores, targets, weights)
        loss = plan.empty(targets.shape if reduction == NONE else (), scores.dtype)
        total_weight = plan.empty((), scores.dtype)
        inputs = [_classes_first(scores), targets] + ([] if weights is None else [weights.view(-1)])
        described: list[Any] = [*map(operand, inputs), None][:3]
        described += [operand(loss), reduction_name(reduction), ignore_index]
        problem = ClassLossProblem(name, *described)
        plan.run(problem, inputs, [loss, total_weight])
        return loss, total_weight

    @planned(getattr(aten, f"{name}_backward").default)
    def backward(
        plan: Planner,
        gradient: Tensor,
        scores: Tensor,
        targets: Tensor,
        weights: Tensor | None,
        reduction: int,
        ignore_index: int,
        total_weight: Tensor,
    ) -> Tensor:
        """Every score asks whether it is the target, which writes the zeros and the gradients in one pass."""
        targets = _checked_targets(name, scores, targets, weights)
        shape = targets.shape if reduction == NONE else torch.Size()
        if (gradient.shape != shape if shape else gradient.numel() != 1) or total_weight.numel() != 1:
            raise RuntimeError(
                f"{name}_backward: expected a gradient of shape {list(shape)} and a single total_weight, "
                f"but got {list(gradient.shape)} and {list(total_weight.shape)}"
            )
        if {gradient.dtype, total_weight.dtype} != {scores.dtype}:
            raise RuntimeError(f"{name}_backward: expected scalar type {scores.dtype} for all floating tensors")
        result, leaves = plan.empty(scores.shape, scores.dtype), Leaves()
        target, value = leaves.read(targets, dtypes.int64), -leaves.read(gradient.view(shape))
        if reduction == MEAN:
            value = value / leaves.read(total_weight.view(()))
        if weights is not None:
            value = value * leaves.read(weights.view(weights.numel(), *[1] * targets.dim()))
        chosen = target.equals(counter(0)) & target.differs(leaves.read(ignore_index, dtypes.int64))
        plan.broadcast([_classes_first(result)], [where(chosen, value, 0)], leaves, [(1, *[0] * targets.dim())])
        return result


_declare("nll_loss")
_declare("nll_loss2d")
