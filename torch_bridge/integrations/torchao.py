"""torchao's two packings of 4-bit weights, which it makes and multiplies only with CUDA.

The default one calls MSLK, a library of CUDA kernels, whose products are served here under their own names. Its other
weight-only forms are written in torch's operators, and need nothing.
"""

import functools
import importlib.util
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from clgen.ir import dtypes
from torch_bridge.device import state
from torch_bridge.dispatch import Planner, planned, registry
from torch_bridge.integrations.disguise import Disguised, with_globals
from torch_bridge.operators import precision
from torch_bridge.operators.quantized_products import check_float, grouped_nibbles, linear


@planned(setting=precision.of_products)
def product(plan: Planner, x: Tensor, pairs: Tensor, scales: Tensor, zeros: Tensor) -> Tensor:
    """The codes are signed, and `zeros` are the values of code 0."""
    check_float("the input", x)
    if pairs.dim() != 2 or pairs.dtype not in (torch.int8, torch.uint8):
        raise RuntimeError(f"the weight must be a matrix of bytes, not {pairs.dtype} of shape {list(pairs.shape)}")
    weight, code, scale, zero = grouped_nibbles(plan, x.dtype, pairs.view(torch.uint8), scales, zeros)
    weight.value = ((code ^ 8).cast(dtypes.int8) - 8).cast(dtypes.float32) * scale + zero
    return linear(plan, x, weight)


def batched_product(*batches: Tensor) -> Tensor:
    if any(each.dim() != 3 or len(each) != len(batches[0]) for each in batches):
        raise RuntimeError(f"expected four batches of as many matrices, not {[list(each.shape) for each in batches]}")
    return torch.stack([product(*matrices) for matrices in zip(*batches, strict=True)])


_PRODUCTS: dict[str, Callable[..., Tensor]] = {
    "bf16i4bf16_rowwise(X, W, w_scale_group, w_zero_group)": product,
    "bf16i4bf16_rowwise_batched(X, WQ, w_scale, w_zp)": batched_product,
}


def _define_products() -> None:
    for signature in _PRODUCTS:
        name, _, parameters = signature.partition("(")
        torch.library.define(f"mslk::{name}", f"(Tensor {parameters.replace(', ', ', Tensor ')} -> Tensor")
        torch.library.register_fake(f"mslk::{name}", lambda x, pairs, *_: x.new_empty(*x.shape[:-1], pairs.size(-2)))


def _plain(
    cls: Any, weight: Tensor, block_size: Sequence[int], activation_dtype: torch.dtype = torch.bfloat16
) -> Tensor:
    """Each group's range is cut into 15 steps."""
    *others, size = block_size
    if activation_dtype is not torch.bfloat16:
        raise NotImplementedError(f"torchao's 4-bit weights with activations in {activation_dtype} do not run on ocl")
    if others != [1] * (weight.dim() - 1) or size % 2 or weight.size(-1) % size:
        raise ValueError(f"blocks of {list(block_size)} are not even groups in the rows of {list(weight.shape)}")
    groups = weight.detach().unflatten(-1, (-1, size)).float()
    lowest, highest = groups.aminmax(dim=-1, keepdim=True)
    step = (highest - lowest).clamp(min=1e-6) / 15
    codes = (groups - lowest).div_(step).round_().clamp_(0, 15).sub_(8).to(torch.int8).flatten(-2)
    pairs = (codes[..., 1::2] << 4 | codes[..., ::2] & 15).contiguous()
    scales, zeros = (each[..., 0].mT.to(weight.dtype).contiguous() for each in (step, lowest + 8 * step))
    return cls(pairs, scales, zeros, block_size, weight.shape, activation_dtype=activation_dtype)  # type: ignore[no-any-return]


def _as_on_ampere(function: Any) -> Callable[..., Any]:
    """A copy that passes its own test of CUDA's compute capability, which is all that it wants of CUDA."""
    seen = Disguised(torch, cuda=Disguised(torch.cuda, get_device_capability=lambda device=None: (8, 0)))
    return with_globals(function, torch=seen)


def _quantize_with(tensor_class: Any, ours: Callable[..., Any]) -> None:
    theirs = tensor_class.from_hp.__func__

    @functools.wraps(theirs)
    def from_hp(cls: Any, *arguments: Any, **keywords: Any) -> Any:
        tensors = [each for each in (*arguments, *keywords.values()) if isinstance(each, Tensor)]
        is_here = any(each.device.type == state.DEVICE_TYPE for each in tensors)
        return (ours if is_here else theirs)(cls, *arguments, **keywords)

    tensor_class.from_hp = classmethod(from_hp)


def adapt(quantization: ModuleType) -> None:
    tiled = quantization.Int4TilePackedTo4dTensor
    _quantize_with(tiled, _as_on_ampere(tiled.from_hp.__func__))
    _quantize_with(quantization.Int4Tensor, _plain)
    if importlib.util.find_spec("mslk") is None:  # or else torchao has imported it, and it has defined them
        _define_products()
    registry.serve_library("mslk", _PRODUCTS)
