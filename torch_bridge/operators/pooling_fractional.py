"""Fractional max pooling: the maxima of windows at every position, of which the random samples choose some."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from torch_bridge.dispatch import aten, composite
from torch_bridge.operators.checks import check_floating, check_tensor


def _check(image: Tensor, kernel_size: Sequence[int], output_size: Sequence[int], rank: int) -> None:
    name, sizes = f"fractional_max_pool{rank}d", image.shape[-rank:]
    if len(kernel_size) != rank or len(output_size) != rank or min(kernel_size) < 1 or min(output_size) < 0:
        raise RuntimeError(
            f"{name}: expected {rank} kernel sizes and output sizes, not {kernel_size} and {output_size}"
        )
    if image.dim() not in (rank + 1, rank + 2) or 0 in image.shape[1:]:
        raise RuntimeError(
            f"{name}: Expected {rank + 1}D or {rank + 2}D input with non-zero size for non-batch dimensions, "
            f"but got {list(image.shape)}"
        )
    if any(count + kernel - 1 > size for size, kernel, count in zip(sizes, kernel_size, output_size, strict=True)):
        raise RuntimeError(f"{name}: pool size {kernel_size} too large for {output_size} outputs of {list(sizes)}")
    check_floating(name, image)


def _starts(samples: Tensor, last: int, count: int) -> Tensor:
    """Where each plane's windows start along one dimension. Every step rounds to the samples' dtype, as in torch."""
    extent, gaps = torch.tensor([last, max(count - 1, 1)], dtype=samples.dtype, device="cpu")
    step, numbers = (extent / gaps).item(), torch.arange(count, device=samples.device)
    starts = ((numbers.to(samples.dtype) + samples) * step).long() - (samples * step).long()
    return starts.masked_fill_(numbers == count - 1, last)


def _declare(rank: int) -> None:
    @composite(getattr(aten, f"fractional_max_pool{rank}d").default)
    def pool(
        image: Tensor, kernel_size: Sequence[int], output_size: Sequence[int], samples: Tensor
    ) -> tuple[Tensor, Tensor]:
        _check(image, kernel_size, output_size, rank)
        planes = image.shape[:-rank]
        batch, channels = math.prod(planes[:-1]), planes[-1]
        if samples.dtype != image.dtype or samples.shape[1:] != (channels, rank) or len(samples) < batch:
            raise RuntimeError(
                f"Expect _random_samples to be {image.dtype} of shape {[batch, channels, rank]}, "
                f"but got {samples.dtype} {list(samples.shape)}"
            )
        maxima, indices = getattr(aten, f"max_pool{rank}d_with_indices")(image, kernel_size, [1] * rank)
        places = indices.new_zeros(())
        for dim, (positions, count) in enumerate(zip(maxima.shape[-rank:], output_size, strict=True)):
            # In two dimensions torch's first sample is that of the width.
            own = samples[:batch, :, 1 - dim if rank == 2 else dim].reshape(*planes, *[1] * (dim + 1))
            places = places.unsqueeze(-1) * positions + _starts(own, positions - 1, count)
        chosen = (each.flatten(-rank).gather(-1, places.flatten(-rank)) for each in (maxima, indices))
        return next(chosen).view(places.shape), next(chosen).view(places.shape)

    @composite(getattr(aten, f"fractional_max_pool{rank}d_backward").default)
    def pool_backward(
        gradient: Tensor, image: Tensor, kernel_size: Sequence[int], output_size: Sequence[int], indices: Tensor
    ) -> Tensor:
        _check(image, kernel_size, output_size, rank)
        shape = (*image.shape[:-rank], *output_size)
        check_tensor("grad_output", gradient, shape, image.dtype)
        check_tensor("indices", indices, shape, torch.int64)
        result = image.new_zeros(image.shape)
        result.flatten(-rank).scatter_add_(-1, indices.flatten(-rank), gradient.flatten(-rank))
        return result


_declare(2)
_declare(3)
