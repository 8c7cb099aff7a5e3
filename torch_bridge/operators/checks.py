"""Checks on arguments that operators of several kinds share."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from torch_bridge.dispatch import Scalar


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


def check_fits(value: Any, dtype: torch.dtype) -> None:
    """Raises the CPU's error for a number that `dtype` cannot hold."""
    if isinstance(value, Scalar):
        torch.empty(2, dtype=dtype, device="cpu").fill_(value.example)  # a single 16-bit float is not checked
