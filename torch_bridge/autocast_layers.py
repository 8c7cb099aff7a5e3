"""Under autocast, a layer that is being trained is one node of autograd's graph, casts included.

As separate operators, a linear layer's two passes come into Python about twenty times, and the device waits for that.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, is_grad_enabled
from torch._C import _are_functorch_transforms_active, _len_torch_dispatch_stack
from torch._C._autograd import _profiler_enabled
from torch.autograd import forward_ad

from torch_bridge.operators import cast_layers
from torch_bridge.patches import dynamo

Gradients = Sequence[Tensor | None]

_saved_tensor_hooks = torch._C._autograd._top_saved_tensors_default_hooks


class Layer(NamedTuple):
    forward: Callable[..., Any]
    backward: Callable[..., Any]
    differentiable_backward: Callable[..., Gradients]


Reading = tuple[Layer, Tensor, Tensor, Tensor | None, tuple[Any, ...]]  # the input, weight, bias and options


def _linear_gradients(gradient: Tensor, x: Tensor, weight: Tensor, wanted: Sequence[Any], is_addmm: bool) -> Gradients:
    rows, inputs = gradient.reshape(-1, gradient.size(-1)), x.reshape(-1, x.size(-1))
    return (
        gradient @ (weight.T if is_addmm else weight) if wanted[0] else None,
        (inputs.T @ rows if is_addmm else rows.T @ inputs) if wanted[1] else None,
        rows.sum(0, dtype=rows.dtype) if wanted[2] else None,
    )


def _conv2d_gradients(gradient: Tensor, x: Tensor, weight: Tensor, wanted: Sequence[Any], *options: Any) -> Gradients:
    arguments = weight.shape[:1], *cast_layers.convolution_arguments(*options), list(map(bool, wanted))
    gradients: Gradients = torch.ops.aten.convolution_backward.default(gradient, x, weight, *arguments)
    return gradients


_LINEAR = Layer(cast_layers.linear, cast_layers.linear_backward, _linear_gradients)
_CONV2D = Layer(cast_layers.conv2d, cast_layers.conv2d_backward, _conv2d_gradients)


def _read_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Reading:
    return _LINEAR, x, weight, bias, (False,)


def _read_addmm(bias: Tensor, x: Tensor, weight: Tensor) -> Reading:
    return _LINEAR, x, weight, bias, (True,)


def _read_conv2d(x: Tensor, weight: Tensor, bias: Tensor | None = None, *options: Any) -> Reading:
    return _CONV2D, x, weight, bias, options


READERS: dict[str, Callable[..., Reading]] = {  # of an operator's arguments
    "aten::linear": _read_linear,
    "aten::addmm": _read_addmm,
    "aten::conv2d": _read_conv2d,
}


def _is_watched() -> bool:
    """Whether something wants to see each operator."""
    return (
        _len_torch_dispatch_stack() > 0
        or _are_functorch_transforms_active()
        or forward_ad._current_level >= 0
        or _profiler_enabled()
    )


class AutocastLayer(torch.autograd.Function):
    """Takes results that are already computed.

    A second derivative has to get from the casts back to their sources. The weight is kept for that. The input is too
    large to keep twice, so its cast is a second output.
    """

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None, call: tuple[Any, ...]) -> Any:
        context.layer, context.options, (result, cast_input, cast_weight) = call
        context.weight = weight
        context.wanted = (
            x.dtype if x.requires_grad else None,
            weight.dtype,
            bias.dtype if bias is not None and bias.requires_grad else None,
        )
        context.set_materialize_grads(False)
        context.save_for_backward(cast_input, cast_weight)
        return (result, cast_input) if cast_input is not x and x.requires_grad else (result,)

    @staticmethod
    def backward(context: Any, gradient: Tensor | None, of_cast: Tensor | None = None) -> Any:
        of_input, of_weight, of_bias = (None, None, None) if gradient is None else _gradients(context, gradient)
        if of_cast is not None:
            of_input = of_cast if of_input is None else of_input + of_cast
        return of_input, of_weight, of_bias, None


def _gradients(context: Any, gradient: Tensor) -> Gradients:
    (x, weight), layer, rest = context.saved_tensors, context.layer, (context.wanted, *context.options)
    if is_grad_enabled():
        # The source may have changed since, so it adds only its history.
        weight = weight + (context.weight - context.weight.detach()).to(weight.dtype)
    elif not _is_watched() and (gradients := layer.backward(gradient, x, weight, *rest)):
        return gradients  # type: ignore[no-any-return]
    with torch._C._DisableAutocast():
        return layer.differentiable_backward(gradient, x, weight, *rest)  # type: ignore[no-any-return]


_apply = super(torch.autograd.Function, AutocastLayer).apply  # the Python part only serves torch.func
dynamo.hide(AutocastLayer.backward)


def run_as_one(
    layer: Layer, x: Tensor, weight: Tensor, bias: Tensor | None, options: tuple[Any, ...], dtype: torch.dtype
) -> Tensor | None:
    """The layer's result, for a float32 weight that needs a gradient. None if the separate operators must run."""
    # A checkpoint needs the same tensors to be saved both times, and other conditions may differ between them.
    if _is_watched() or _saved_tensor_hooks(False) or torch._C._is_tracing() or torch.is_inference_mode_enabled():
        return None
    results = layer.forward(x, weight, bias, dtype, *options)
    return results and _apply(x, weight, bias, (layer, options, results))[0]
