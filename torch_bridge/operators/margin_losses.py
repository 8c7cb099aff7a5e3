"""The hinge losses over many classes, with one target or several for each sample."""

import torch
from torch import Tensor

from clgen.ir.expressions import Expression, where
from torch_bridge.dispatch import Leaves, Planner, aten, composite, planned
from torch_bridge.operators.checks import check_floating
from torch_bridge.operators.losses import MEAN, NONE
from torch_bridge.operators.reductions.planning import reduce


def _as_rows(scores: Tensor) -> Tensor:
    if scores.dim() > 2 or scores.shape[-1:] == (0,):
        raise RuntimeError(
            f"Expected non-empty vector or matrix with optional 0-dim batch size, but got: {list(scores.shape)}"
        )
    check_floating("margin_loss", scores)
    return torch.atleast_2d(scores).to(torch.promote_types(scores.dtype, torch.float32))


def _check_long(targets: Tensor) -> None:
    if targets.dtype != torch.int64:
        raise RuntimeError(f"expected scalar type Long but found {targets.type().rpartition('.')[2][:-6]}")


def _reduced(losses: Tensor, reduction: int, is_batch: bool) -> Tensor:
    return losses if reduction == NONE and is_batch else losses.mean() if reduction == MEAN else losses.sum()


def _scaled(slopes: Tensor, gradient: Tensor, reduction: int, scores: Tensor) -> Tensor:
    divisor = slopes.size(1) * (len(slopes) if reduction == MEAN else 1)
    return (slopes * gradient.reshape(-1, 1) / divisor).to(scores.dtype).reshape(scores.shape).contiguous()


def _excesses(
    scores: Tensor, targets: Tensor, power: float, margin: float, weights: Tensor | None
) -> tuple[Tensor, Tensor | int]:
    """How far each other class reaches into the target's margin, and each sample's weight."""
    rows = _as_rows(scores)
    if power not in (1, 2):
        raise RuntimeError("only p == 1 and p == 2 supported")
    if targets.dim() > 1 or targets.numel() != len(rows):
        # Raises, in words that depend on the version of torch.
        aten.multi_margin_loss(torch.empty(scores.shape, device="cpu"), torch.empty(targets.shape, device="cpu").long())
    if weights is not None and (weights.dim() > 1 or weights.numel() != rows.size(1)):
        raise RuntimeError(f"inconsistent weight size, expected {rows.size(1)} but got {list(weights.shape)}")
    _check_long(targets)
    column = targets.reshape(-1, 1)
    excesses = margin - rows.gather(1, column) + rows
    excesses = torch.where(excesses > 0, excesses, 0).scatter_(1, column, 0)
    return excesses, 1 if weights is None else weights.expand(rows.shape).gather(1, column)


@composite(aten.multi_margin_loss.default)
def multi_margin_loss(
    scores: Tensor,
    targets: Tensor,
    power: float = 1,
    margin: float = 1,
    weights: Tensor | None = None,
    reduction: int = MEAN,
) -> Tensor:
    excesses, scale = _excesses(scores, targets, power, margin, weights)
    return _reduced((excesses**power * scale).mean(1), reduction, targets.dim() > 0).to(scores.dtype)


@composite(aten.multi_margin_loss_backward.default)
def multi_margin_loss_backward(
    gradient: Tensor,
    scores: Tensor,
    targets: Tensor,
    power: float,
    margin: float,
    weights: Tensor | None = None,
    reduction: int = MEAN,
) -> Tensor:
    excesses, scale = _excesses(scores, targets, power, margin, weights)
    slopes = (excesses.sign() if power == 1 else 2 * excesses) * scale
    return _scaled(
        slopes.scatter_(1, targets.reshape(-1, 1), -slopes.sum(1, keepdim=True)), gradient, reduction, scores
    )


def _mentions(scores: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """The rows of scores, and how often a row's targets name each class before the -1 that ends them."""
    rows = _as_rows(scores)
    if targets.shape != scores.shape and (max(scores.dim(), targets.dim()) > 1 or targets.numel() != rows.numel()):
        raise RuntimeError(f"inconsistent target size: {list(targets.shape)} for input of size: {list(scores.shape)}")
    _check_long(targets)
    targets = targets.reshape(rows.shape)
    ends = targets == -1
    listed = (ends.cumsum(1) == 0).to(rows.dtype)
    return rows, rows.new_zeros(rows.shape).scatter_add_(1, targets.masked_fill(ends, 0), listed)


@planned()
def _over_pairs(plan: Planner, rows: Tensor, mentions: Tensor, differentiates: bool) -> Tensor:
    """For each class, the sum over all others of the loss that it has as a target, or of its slope."""
    leaves = Leaves()
    own, other = ([leaves.read(each.unsqueeze(dim)) for each in (rows, mentions)] for dim in (2, 1))

    def hinge(target: list[Expression], rival: list[Expression]) -> Expression:
        excess = 1 - target[0] + rival[0]
        counts = (excess > 0) & (target[1] > 0) & rival[1].equals(0)
        return where(counts, target[1] if differentiates else target[1] * excess, 0)

    term = hinge(other, own) - hinge(own, other) if differentiates else hinge(own, other)
    return reduce(plan, leaves, [("sum", term)], [rows.dtype], (2,))[0]


@composite(aten.multilabel_margin_loss_forward.default)
def multilabel_margin_loss(scores: Tensor, targets: Tensor, reduction: int) -> tuple[Tensor, Tensor]:
    rows, mentions = _mentions(scores, targets)
    loss = _reduced(_over_pairs(rows, mentions, False).mean(1), reduction, scores.dim() == 2)
    return loss.to(scores.dtype), (mentions > 0).to(scores.dtype).view(targets.shape)


@composite(aten.multilabel_margin_loss_backward.default)
def multilabel_margin_loss_backward(
    gradient: Tensor, scores: Tensor, targets: Tensor, reduction: int, is_target: Tensor
) -> Tensor:
    return _scaled(_over_pairs(*_mentions(scores, targets), True), gradient, reduction, scores)
