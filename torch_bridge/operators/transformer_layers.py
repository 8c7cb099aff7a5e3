"""The operators that nn.TransformerEncoderLayer and nn.MultiheadAttention call in place of their parts in inference.

The modules avoid these under CUDA's autocast but do not notice ours. So under autocast these act as the parts would.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from torch_bridge.compat import library
from torch_bridge.device import state
from torch_bridge.dispatch import aten, composite

_PADDING_MASK = 1  # the mask type of [batch, keys]; the others broadcast to the scores as they are


@composite(aten._native_multi_head_attention.default)
@library.keeps_autocast
def multi_head_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    input_weight: Tensor,
    input_bias: Tensor,
    output_weight: Tensor,
    output_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor | None]:
    if query.dim() != 3 or query.shape[2] != width or not query.shape == key.shape == value.shape:
        shapes = [list(tensor.shape) for tensor in (query, key, value)]
        raise RuntimeError(f"expected query, key and value of one shape [batch, length, {width}], got {shapes}")
    if not query.numel():
        return torch.empty_like(query), None
    if query is key is value:
        projected = list(functional.linear(query, input_weight, input_bias).chunk(3, -1))
    else:
        projected = list(map(functional.linear, (query, key, value), input_weight.chunk(3), input_bias.chunk(3)))
    query, key, value = (part.unflatten(2, (heads, -1)).transpose(1, 2) for part in projected)
    if mask is not None and mask_type == _PADDING_MASK:
        mask = mask[:, None, None]
    # As on the CPU, a floating-point mask is not added here: any value but zero hides its key. The parts do add it.
    is_added = mask is not None and mask.is_floating_point() and torch.is_autocast_enabled(state.DEVICE_TYPE)
    seen = mask if mask is None or is_added else mask.logical_not()
    if need_weights:
        scores = (query / math.sqrt(width // heads)) @ key.mT
        if seen is not None:
            scores = scores + seen if is_added else scores.where(seen, -math.inf)
        weights = scores.softmax(-1)
        mixed, reported = weights @ value, weights.mean(1) if average_weights else weights
    else:
        mixed, reported = functional.scaled_dot_product_attention(query, key, value, seen), None
    return functional.linear(mixed.transpose(1, 2).flatten(2), output_weight, output_bias), reported


@composite(aten._transformer_encoder_layer_fwd.default)
@library.keeps_autocast
def encoder_layer(
    source: Tensor,
    width: int,
    heads: int,
    input_weight: Tensor,
    input_bias: Tensor,
    output_weight: Tensor,
    output_bias: Tensor,
    use_gelu: bool,
    norm_first: bool,
    eps: float,
    first_norm_weight: Tensor,
    first_norm_bias: Tensor,
    second_norm_weight: Tensor,
    second_norm_bias: Tensor,
    widening_weight: Tensor,
    widening_bias: Tensor,
    narrowing_weight: Tensor,
    narrowing_bias: Tensor,
    mask: Tensor | None = None,
    mask_type: int | None = None,
) -> Tensor:
    def attend(x: Tensor) -> Tensor:
        parameters = input_weight, input_bias, output_weight, output_bias
        return multi_head_attention(x, x, x, width, heads, *parameters, mask, False, False, mask_type)[0]

    def feed_forward(x: Tensor) -> Tensor:
        hidden = functional.linear(x, widening_weight, widening_bias)
        hidden = functional.gelu(hidden) if use_gelu else hidden.relu()
        return functional.linear(hidden, narrowing_weight, narrowing_bias)

    for block, weight, bias in (
        (attend, first_norm_weight, first_norm_bias),
        (feed_forward, second_norm_weight, second_norm_bias),
    ):
        if norm_first:
            source = block(functional.layer_norm(source, (width,), weight, bias, eps)) + source
        else:
            source = functional.layer_norm(block(source) + source, (width,), weight, bias, eps)
    return source


@composite(aten._nested_tensor_from_mask_left_aligned.default)
def can_be_nested(source: Tensor, mask: Tensor) -> bool:
    """nn.TransformerEncoder asks this before it drops the padding into a nested tensor, which the device lacks.

    It then keeps the mask, as in training, so the padded positions of its result are not zeroed.
    """
    return False
