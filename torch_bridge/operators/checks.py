"""Checks on arguments that operators of several kinds share."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from torch_bridge.dispatch import Planner, Scalar


def check_floating(name: str, tensor: Tensor) -> None:
    if not tensor.is_floating_point():
        raise NotImplementedError(f'"{name}" not implemented for {tensor.dtype}')


def check_tensor(name: str, tensor: Tensor, shape: Sequence[int], dtype: torch.dtype) -> None:
    if tensor.shape != tuple(shape) or tensor.dtype != dtype:
        raise RuntimeError(
            f"Expected {name} of dtype {dtype} and shape {list(shape)}, but got {tensor.dtype} and {list(tensor.shape)}"
        )


def check_gradient(gradient: Tensor, like: Tensor) -> None:
    check_tensor("grad_output", gradient, like.shape, like.dtype)


def check_dropout(probability: float) -> None:
    if not 0 <= probability <= 1:
        raise RuntimeError(f"dropout probability has to be between 0 and 1, but got {probability}")


def check_fits(plan: Planner, value: Any, dtype: torch.dtype) -> None:
    """Raises the CPU's error, at each call, for a number that `dtype` cannot hold."""
    if dtype == torch.bool or not isinstance(value, Scalar) or isinstance(value.example, bool):
        return
    limits: Any = torch.finfo(dtype) if dtype.is_floating_point or dtype.is_complex else torch.iinfo(dtype)
    lowest, highest = limits.min, limits.max

    def check(number: Any) -> None:
        if type(number) is complex or not lowest <= number <= highest:
            torch.empty(2, dtype=dtype, device="cpu").fill_(number)  # a single 16-bit float is not checked

    plan.check(check, value)
