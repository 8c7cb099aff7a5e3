"""torch's checks on tensors that an operator writes to."""

import warnings
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from torch_bridge.device import tensors
from torch_bridge.dispatch.shapes import is_dense

OVERLAP = (
    "unsupported operation: some elements of the input tensor and the written-to tensor refer to a single memory "
    "location. Please clone() the tensor before performing the operation."
)


def mixed_devices(first: torch.device, second: torch.device, where: str = "") -> RuntimeError:
    return RuntimeError(
        f"Expected all tensors to be on the same device, but found at least two devices, {first} and {second}!{where}"
    )


def check_no_repeats(out: Tensor) -> None:
    steps = zip(out.shape, out.stride(), strict=True)
    if out.numel() > 0 and any(size > 1 and stride == 0 for size, stride in steps):
        raise RuntimeError(
            "unsupported operation: more than one element of the written-to tensor refers to a single memory location. "
            "Please clone() the tensor before performing the operation."
        )


def check_apart(out: Tensor, other: Tensor) -> None:
    """Like torch, judges only tensors without gaps."""
    meets = out.numel() and other.numel() and -other.nbytes < other.data_ptr() - out.data_ptr() < out.nbytes
    if meets and out.device == other.device and is_dense(out) and is_dense(other):
        raise RuntimeError(OVERLAP)


def writes_lie_apart(ranges: Iterable[tuple[int, int, bool]]) -> bool:
    """Whether no written range meets any other. Each is a start, an end, and whether it is written."""
    end_of_any = end_of_written = 0
    for start, end, is_written in sorted(ranges):
        if start < (end_of_any if is_written else end_of_written):
            return False
        end_of_any, end_of_written = max(end_of_any, end), max(end_of_written, end * is_written)
    return True


def check_in_place_shape(target: Sequence[int], result: Sequence[int]) -> None:
    if tuple(target) != tuple(result):
        raise RuntimeError(f"output with shape {list(target)} doesn't match the broadcast shape {list(result)}")


def check_output_dtype(result: torch.dtype, out: torch.dtype, casts: bool) -> None:
    if casts and not torch.can_cast(result, out):
        raise RuntimeError(f"result type {result} can't be cast to the desired output type {out}")
    if not casts and result != out:
        raise RuntimeError(f"Expected out tensor to have dtype {result}, but got {out} instead")


def resize_output(out: Tensor, shape: Sequence[int], strides: Sequence[int] | None = None) -> None:
    """Gives an `out=` tensor the result's shape. One that has it already keeps its own strides."""
    if out.shape == tuple(shape):
        return
    if out.numel():
        warnings.warn(
            f"An output with one or more elements was resized since it had shape {list(out.shape)}, which does not "
            f"match the required output shape {list(shape)}. This behavior is deprecated, and in a future PyTorch "
            "release outputs will not be resized unless they have zero elements. You can explicitly reuse an out "
            "tensor t by resizing it, inplace, to zero elements with t.resize_(0).",
            stacklevel=2,
        )
    tensors.resize(out, tuple(shape), None if strides is None else tuple(strides))


def deliver(result: Tensor, out: Tensor, casts: bool = False) -> Tensor:
    """Checks and resizes an `out=` tensor, and copies a finished result into it."""
    if out.device != result.device:
        raise RuntimeError(f"Expected out tensor to have device {result.device}, but got {out.device} instead")
    check_output_dtype(result.dtype, out.dtype, casts)
    resize_output(out, result.shape, result.stride())
    return out.copy_(result)
