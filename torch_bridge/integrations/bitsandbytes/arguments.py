"""What several of the operators do with their arguments."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from torch_bridge.dispatch import Planner, planned
from torch_bridge.dispatch.calls import Planned
from torch_bridge.operators import precision
from torch_bridge.operators.checks import check_tensor


def flat(plan: Planner, tensor: Tensor) -> Tensor:
    return plan.contiguous(tensor).view(tensor.numel())


def vector(plan: Planner, name: str, tensor: Tensor, length: int, dtype: torch.dtype | None = None) -> Tensor:
    """An argument that must have this many elements, in any shape."""
    if tensor.numel() != length or dtype not in (None, tensor.dtype):
        raise ValueError(
            f"{name} must have {length} elements of {dtype or tensor.dtype}, not {tensor.numel()} of {tensor.dtype}"
        )
    return flat(plan, tensor)


def with_out(functional: Planned) -> Callable[..., Any]:
    """The form that takes `out` last, and returns nothing."""

    def into(plan: Planner, *arguments: Any) -> None:
        *inputs, out = arguments
        result = functional.planner(plan, *inputs)
        check_tensor("out", out, result.shape, result.dtype)
        plan.copy(out, result)

    into.__name__ = f"{functional.planner.__name__}_into"
    return planned(setting=precision.of_products)(into)
