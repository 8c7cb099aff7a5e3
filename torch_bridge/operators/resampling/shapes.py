"""The shapes of results, which torch's CPU operators supply."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from clgen.ir.layout import Shape
from torch_bridge.compat import private


def result_shape(operator: Callable[..., Tensor], shape: Sequence[int], batched_rank: int, *options: Any) -> Shape:
    """The shape of the result, or torch's error, from the CPU's operator on a batch of no images."""
    if len(shape) not in (batched_rank - 1, batched_rank):
        raise RuntimeError(
            f"Expected {batched_rank - 1}D or {batched_rank}D (batch mode) tensor, but got sizes {list(shape)}"
        )
    batch = shape[: len(shape) - batched_rank + 1]
    images = torch.empty((0, *shape[len(batch) :]), dtype=torch.float32, device="cpu")
    with private.without_autocast():
        return (*batch, *operator(images, *options).shape[1:])
