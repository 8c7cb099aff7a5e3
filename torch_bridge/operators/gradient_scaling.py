"""The operators of GradScaler: unscaling gradients, finding overflows, and adjusting the scale."""

from collections.abc import Sequence

import torch
from torch import Tensor

from clgen.ir import dtypes
from clgen.ir.expressions import apply, constant, element, where
from torch_bridge.device.tensors import dtype_of
from torch_bridge.dispatch import Leaves, Planner, Scalar, aten, listwise, planned, registry
from torch_bridge.operators.foreach_totals import reduce_each


def _check_single(name: str, tensor: Tensor, dtype: torch.dtype) -> None:
    if tensor.numel() != 1 or tensor.dtype != dtype:
        raise RuntimeError(f"{name} must be a 1-element tensor of {dtype}, not {list(tensor.shape)} of {tensor.dtype}")


@planned()
def _find_overflow(plan: Planner, tensors: Sequence[Tensor], found_inf: Tensor) -> None:
    for dtype in dict.fromkeys(x.dtype for x in tensors if x.numel()):
        chosen, value = [x for x in tensors if x.dtype == dtype and x.numel()], element(0, dtype_of(dtype))
        flags, any_flag = plan.empty((len(chosen),), torch.float32), plan.empty((), torch.float32)
        is_overflow = (apply("isnan", value) | apply("isinf", value)).cast(dtypes.float32)
        reduce_each(plan, chosen, flags.unbind(), ("max", is_overflow, lambda flag: flag))
        reduce_each(plan, [flags], [any_flag], ("max", element(0, dtypes.float32), lambda flag: flag))
        plan.map(lambda old, flag: where(flag > 0, 1, old), found_inf, found_inf, any_flag)


@planned()
def _unscale(plan: Planner, gradient: Tensor, inverse_scale: Tensor) -> None:
    if not gradient.is_floating_point():
        raise RuntimeError(f"only floating-point gradients can be unscaled, not {gradient.dtype}")
    plan.map(lambda value, factor: value * factor.cast(value.dtype), gradient, gradient, inverse_scale.view(()))


_unscale_all = listwise(_unscale, changed=lambda tensors, inverse_scale: tensors)


def _check_and_unscale(tensors: list[Tensor], found_inf: Tensor, inverse_scale: Tensor) -> None:
    _check_single("found_inf", found_inf, torch.float32)
    _check_single("inv_scale", inverse_scale, torch.float32)
    _find_overflow(tensors, found_inf)
    _unscale_all(tensors, inverse_scale)


registry.declare(aten._amp_foreach_non_finite_check_and_unscale_.default, _check_and_unscale)


@planned(aten._amp_update_scale_.default, scalars=("growth", "backoff", "interval"))
def update_scale(
    plan: Planner, scale: Tensor, tracker: Tensor, found_inf: Tensor, growth: Scalar, backoff: Scalar, interval: Scalar
) -> Tensor:
    _check_single("current_scale", scale, torch.float32)
    _check_single("growth_tracker", tracker, torch.int32)
    _check_single("found_inf", found_inf, torch.float32)
    leaves, outputs = Leaves(), [scale.view(()), tracker.view(())]
    value, successes = leaves.read(outputs[0]), leaves.read(outputs[1]) + 1
    has_failed, is_due = (
        leaves.read(found_inf.view(())).differs(0),
        successes.equals(leaves.read(interval, dtypes.int32)),
    )
    grown = value * leaves.read(growth, dtypes.float32)
    kept = where(is_due & ~apply("isinf", grown), grown, value)
    new_scale = where(has_failed, value * leaves.read(backoff, dtypes.float32), kept)
    plan.broadcast(outputs, [new_scale, where(has_failed | is_due, constant(0, dtypes.int32), successes)], leaves)
    return scale
