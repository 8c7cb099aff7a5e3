"""A bfloat16 layer without a bias in each quantised format, made as that format's users make it."""

import copy
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import Linear, Module

Layer = Callable[[Tensor], Tensor]


class Format(NamedTuple):
    quantise: Callable[[Linear], Layer]
    is_compiled: bool
    most_error: float  # of a result, over its length; a wrong layout gives more than 1


class Int4Linear(Module):
    """torch's own 4-bit product, which CUDA has too. It needs no other library."""

    GROUP = 128

    def __init__(self, dense: Linear) -> None:
        super().__init__()
        groups = dense.weight.detach().unflatten(1, (-1, self.GROUP))
        lowest, highest = groups.aminmax(dim=2, keepdim=True)
        scales = (highest - lowest) / 15
        codes = ((groups - lowest) / scales).round_().clamp_(0, 15).to(torch.uint8).flatten(1)
        self.packed = torch.ops.aten._convert_weight_to_int4pack(codes[:, ::2] << 4 | codes[:, 1::2], 8)
        self.scales_and_zeros = torch.cat([scales, lowest + 8 * scales], 2).transpose(0, 1).contiguous()

    def forward(self, x: Tensor) -> Tensor:
        rows = torch.ops.aten._weight_int4pack_mm(x.flatten(0, -2), self.packed, self.GROUP, self.scales_and_zeros)
        return rows.unflatten(0, x.shape[:-1])


def _int8(dense: Linear) -> Layer:
    scales = dense.weight.abs().amax(1) / 127
    codes = (dense.weight / scales[:, None]).round_().clamp_(-127, 127).to(torch.int8)
    return lambda x: torch.ops.aten._weight_int8pack_mm(x, codes, scales)


def _bitsandbytes_4bit(dense: Linear, is_nested: bool) -> Layer:
    import bitsandbytes

    packed, state = bitsandbytes.functional.quantize_4bit(dense.weight, quant_type="nf4", compress_statistics=is_nested)
    return lambda x: bitsandbytes.matmul_4bit(x, packed, state)


def _bitsandbytes_8bit(dense: Linear) -> Layer:
    import bitsandbytes

    layer = bitsandbytes.nn.Linear8bitLt(dense.in_features, dense.out_features, False, False, device="meta")
    layer.weight = bitsandbytes.nn.Int8Params(dense.weight.half().cpu(), requires_grad=False)
    return layer.to(dense.weight.device).eval()


def _torchao(dense: Linear, config: str) -> Layer:
    from torchao import quantization

    layer = torch.nn.Sequential(copy.deepcopy(dense))
    quantization.quantize_(layer, getattr(quantization, config)())
    return layer


def _quanto(dense: Linear, weights: str) -> Layer:
    from optimum import quanto

    layer = torch.nn.Sequential(copy.deepcopy(dense))
    quanto.quantize(layer, weights=weights)
    quanto.freeze(layer)
    return layer


def _gguf(dense: Linear, name: str) -> Layer:
    """The package gguf writes only the simple formats."""
    import gguf
    from diffusers.quantizers.gguf import utils

    kind = gguf.GGMLQuantizationType[name]
    blocks = torch.from_numpy(gguf.quantize(dense.weight.float().cpu().numpy(), kind))
    with torch.device("meta"):
        layer = utils.GGUFLinear(dense.in_features, dense.out_features, compute_dtype=dense.weight.dtype)
    layer.weight = utils.GGUFParameter(blocks.to(dense.weight.device), quant_type=kind)
    return layer


FORMATS = {
    "torch_int8": Format(_int8, False, 0.03),
    "torch_int4": Format(Int4Linear, False, 0.2),
    "bnb_nf4": Format(partial(_bitsandbytes_4bit, is_nested=False), False, 0.2),
    "bnb_nf4_nested": Format(partial(_bitsandbytes_4bit, is_nested=True), False, 0.2),
    "bnb_int8": Format(_bitsandbytes_8bit, False, 0.03),
    "torchao_int8": Format(partial(_torchao, config="Int8WeightOnlyConfig"), True, 0.03),
    "torchao_int4": Format(partial(_torchao, config="Int4WeightOnlyConfig"), False, 0.2),
    "quanto_int8": Format(partial(_quanto, weights="qint8"), False, 0.03),
    "quanto_float8": Format(partial(_quanto, weights="qfloat8"), False, 0.06),
    "quanto_int4": Format(partial(_quanto, weights="qint4"), True, 0.2),
    "gguf_q8_0": Format(partial(_gguf, name="Q8_0"), True, 0.03),
    "gguf_q4_0": Format(partial(_gguf, name="Q4_0"), True, 0.2),
}
