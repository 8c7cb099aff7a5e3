"""The loss of connectionist temporal classification, and its gradient."""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from clgen.ir.expressions import Expression, apply, counter, where
from clgen.kernels.ragged import AlignmentProblem
from torch_bridge.dispatch import Planner, aten, composite, operand, planned
from torch_bridge.operators.indexing.steps import check_index_dtype, scatter
from torch_bridge.operators.reductions.planning import reduce_tensor

Lengths = Tensor | Sequence[int]


def _checked(name: str, given: Lengths, batch: int, limit: int) -> list[int]:
    lengths = given.flatten().tolist() if isinstance(given, Tensor) else list(given)
    if len(lengths) != batch:
        raise RuntimeError(f"{name} must be of size batch_size")
    if min(lengths) < 0 or max(lengths) > limit:
        wrong = min(lengths) if min(lengths) < 0 else max(lengths)
        raise RuntimeError(f"Expected {name} to have value at least 0 and at most {limit}, but got value {wrong}")
    return lengths


def _prepared(scores: Tensor, targets: Tensor, steps: Lengths, counts: Lengths, blank: int) -> tuple[Tensor, Tensor]:
    """The targets, as a row for each sequence, and each sequence's two lengths."""
    if scores.dim() != 3 or not scores.numel():
        raise RuntimeError(f"log_probs tensor must have 3 dimensions and not be empty, but got {list(scores.shape)}")
    if scores.dtype not in (torch.float32, torch.float64):
        raise NotImplementedError(f'"ctc_loss" not implemented for {scores.dtype}')
    check_index_dtype("ctc_loss", targets)
    most_steps, batch, classes = scores.shape
    if targets.dim() != 1 and targets.shape[:-1] != (batch,):
        raise RuntimeError(f"targets must be a vector, or have {batch} rows, but got shape {list(targets.shape)}")
    if not 0 <= blank < classes:
        raise RuntimeError("blank must be in label range")
    steps = _checked("input_lengths", steps, batch, most_steps)
    counts = _checked("target_lengths", counts, batch, targets.size(-1))
    targets, starts = targets.to(scores.device, torch.int64), [0, *itertools.accumulate(counts)]
    lengths = torch.tensor(list(zip(steps, counts, strict=True)), device=scores.device)
    if targets.dim() == 2:
        return targets[:, : max(counts)].contiguous(), lengths
    if starts.pop() != len(targets):
        raise RuntimeError(f"Expected targets to have size {sum(counts)} at dimension 0, but got size {len(targets)}")
    windows = aten.constant_pad_nd.default(targets, (0, max(counts))).unfold(0, max(counts), 1)
    return windows.index_select(0, torch.tensor(starts, device=scores.device)), lengths


@planned()
def _align(
    plan: Planner, scores: Tensor, targets: Tensor, lengths: Tensor, blank: int, reverse: bool = False
) -> tuple[Tensor, ...]:
    problem = AlignmentProblem(operand(scores), targets.size(1), blank, reverse)
    outputs = tuple(plan.empty(each.shape, scores.dtype) for each in problem.outputs)
    plan.run(problem, [scores, targets, lengths], outputs)
    return outputs


@planned()
def _backward(
    plan: Planner,
    gradient: Tensor,
    scores: Tensor,
    targets: Tensor,
    lengths: Tensor,
    losses: Tensor,
    earlier: Tensor,
    blank: int,
    zero_infinity: bool,
    deterministic: bool,
) -> Tensor:
    """As in torch, this is the gradient of the logits: each class's probability, less its share of the paths."""
    shares = _align.planner(plan, scores, targets, lengths, blank, reverse=True)[1]
    plan.map(
        lambda after, before, loss: apply("exp", after + before + loss), shares, shares, earlier, losses[:, None, None]
    )
    shares, result = shares.transpose(0, 1), plan.fill(plan.empty(scores.shape, scores.dtype), 0)
    plan.copy(result[..., blank], reduce_tensor(plan, "sum", shares[..., ::2], scores.dtype, (2,)))
    labels, on_targets = plan.empty(targets.shape, torch.int64), shares[..., 1::2]
    plan.map(
        lambda target, count: where(counter(0) < count, target, -1), labels, targets, lengths[:, 1:], counters=[(0, 1)]
    )
    table = result.movedim(2, 0).unsqueeze(-1)
    options = {"reduction": "sum", "skipped": -1, "deterministic": deterministic}
    scatter(plan, "ctc_loss_backward", table, [labels], on_targets.shape, on_targets, **options)

    def finish(
        share: Expression, score: Expression, steps: Expression, loss: Expression, scale: Expression
    ) -> Expression:
        slope = where(loss.equals(math.inf), 0 if zero_infinity else math.nan, (apply("exp", score) - share) * scale)
        return where(counter(0) < steps, slope, 0)

    return plan.map(
        finish, result, result, scores, lengths[:, :1], losses[:, None], gradient[:, None], counters=[(1, 0, 0)]
    )


@composite(aten._ctc_loss.default, aten._ctc_loss.Tensor)
def ctc_loss(
    scores: Tensor, targets: Tensor, steps: Lengths, counts: Lengths, blank: int = 0, zero_infinity: bool = False
) -> tuple[Tensor, ...]:
    return _align(scores, *_prepared(scores, targets, steps, counts, blank), blank)


@composite(aten._ctc_loss_backward.default, aten._ctc_loss_backward.Tensor)
def ctc_loss_backward(
    gradient: Tensor,
    scores: Tensor,
    targets: Tensor,
    steps: Lengths,
    counts: Lengths,
    losses: Tensor,
    earlier: Tensor,
    blank: int,
    zero_infinity: bool = False,
) -> Tensor:
    prepared, deterministic = (
        _prepared(scores, targets, steps, counts, blank),
        torch.are_deterministic_algorithms_enabled(),
    )
    return _backward(gradient, scores, *prepared, losses, earlier, blank, zero_infinity, deterministic)
