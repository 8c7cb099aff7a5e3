"""`torch.autocast("ocl")`: the operators that have a casting rule on CUDA get the same rule here.

torch tells which operators those are, but not their rules. So the two rules that cannot be read off a schema are
listed, and an operator that a later torch adds runs in float32.
"""

import enum
import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, float32, get_autocast_dtype, is_autocast_cache_enabled, is_grad_enabled

from torch_bridge.compat import autocast as patch
from torch_bridge.compat import library, private
from torch_bridge.compat.private import OpOverload
from torch_bridge.device.state import DEVICE_TYPE
from torch_bridge.native.library import front

_PRODUCTS = "addbmm addmm addmv addr baddbmm bmm chain_matmul einsum linalg_multi_dot linalg_vecdot linear matmul mm mv"
_CONVOLUTIONS = (
    "_convolution convolution conv_tbc conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d"
)
_CELLS = "_thnn_fused_gru_cell _thnn_fused_lstm_cell gru_cell lstm_cell rnn_relu_cell rnn_tanh_cell"
_LAYERS = "prelu scaled_dot_product_attention _scaled_dot_product_flash_attention"
_IN_16_BITS = f"{_PRODUCTS} {_CONVOLUTIONS} {_CELLS} {_LAYERS}".split()
_IN_WIDEST = "addcdiv addcmul atan2 bilinear cross dot grid_sampler index_put scatter_add tensordot vdot".split()  # noqa: SIM905

_CASTABLE = frozenset(
    dtype
    for dtype in vars(torch).values()
    if isinstance(dtype, torch.dtype) and dtype.is_floating_point and dtype is not torch.float64
)


class Rule(enum.IntEnum):
    """In the order of native/src/autocast.h."""

    low = 0
    widest = 1
    float32 = 2
    float32_result = 3


class _Cache(threading.local):
    def __init__(self) -> None:
        # By the weight's id: the weight, which keeps that id taken, what the cast depended on, and the cast.
        self.casts: dict[int, tuple[Tensor, tuple[Any, ...], Tensor]] = {}

    def clear(self) -> None:
        self.casts.clear()


_cache = _Cache()


def register() -> None:
    # Without this, every operator that has no rule raises inside torch.autocast.
    library.register_fallback(torch.library.fallthrough_kernel, library.AUTOCAST)
    for qualified_name in private.operators_with_kernel_for("AutocastCUDA"):
        namespace, _, name = qualified_name.partition("::")
        if namespace == "aten" and "cudnn" not in name and "miopen" not in name:
            packet, _, overload = name.partition(".")
            operator = getattr(getattr(torch.ops.aten, packet), overload or "default")
            _register(operator)
    patch.install(front.clear_casts if front else _cache.clear)


def rule_of(operator: OpOverload) -> tuple[Rule, int]:
    """With the position of the operator's `dtype`, if the rule sets that."""
    name, arguments = operator.overloadpacket.__name__, private.schema(operator).arguments
    if name in _IN_16_BITS or name in _IN_WIDEST:
        return Rule.low if name in _IN_16_BITS else Rule.widest, 0
    positions = (position for position, argument in enumerate(arguments) if argument.name == "dtype")
    return next(((Rule.float32_result, position) for position in positions), (Rule.float32, 0))


def _register(operator: OpOverload) -> None:
    rule, position = rule_of(operator)
    if operator.overloadpacket.__name__ == "binary_cross_entropy":
        library.register(operator, _refuse_probabilities, library.AUTOCAST)
    elif front:
        front.autocast(library.name_of(operator).encode(), rule, position)
    elif rule is Rule.float32_result:
        library.register(operator, _with_float32_result(operator, position), library.AUTOCAST)
    else:
        choices = {Rule.low: lambda _: get_autocast_dtype(DEVICE_TYPE), Rule.widest: _widest}
        library.register(operator, _casting(operator, choices.get(rule, lambda _: float32)), library.AUTOCAST)


def _casting(operator: OpOverload, choose_dtype: Callable[[Sequence[Any]], torch.dtype]) -> library.Kernel:
    run = private.raw_call(operator)
    positions = [at for at, argument in enumerate(private.schema(operator).arguments) if "Tensor" in str(argument.type)]

    def kernel(*arguments: Any, **keywords: Any) -> Any:
        dtype, values = choose_dtype(arguments), list(arguments)
        try:
            private.exclude_autocast(True)
            for at in positions:
                if at < len(values):
                    values[at] = _cast(values[at], dtype)
            return run(*values, **keywords)
        finally:
            private.exclude_autocast(False)

    return kernel


def _with_float32_result(operator: OpOverload, dtype_position: int) -> library.Kernel:
    """For operators that widen as they read, which saves the copy. A dtype that the caller gave stands."""
    run = private.raw_call(operator)

    def kernel(*arguments: Any, **keywords: Any) -> Any:
        if len(arguments) <= dtype_position and keywords.get("dtype") is None and _is_castable(arguments[0]):
            keywords["dtype"] = float32
        try:
            private.exclude_autocast(True)
            return run(*arguments, **keywords)
        finally:
            private.exclude_autocast(False)

    return kernel


def _is_castable(value: Any) -> bool:
    return isinstance(value, Tensor) and value.dtype in _CASTABLE and not value.is_cpu


def _widest(arguments: Sequence[Any]) -> torch.dtype:
    found = (value.dtype for value in arguments if _is_castable(value))
    return functools.reduce(torch.promote_types, found, get_autocast_dtype(DEVICE_TYPE))


def _cast(value: Any, dtype: torch.dtype) -> Any:
    if not isinstance(value, Tensor):
        return [_cast(item, dtype) for item in value] if isinstance(value, list) else value
    source = value.dtype
    if source is dtype or source not in _CASTABLE or value.is_cpu:
        return value
    is_weight = source is float32 and value.is_leaf and value.requires_grad
    if not (is_weight and is_autocast_cache_enabled()) or private.is_view(value) or value.is_inference():
        return value.to(dtype=dtype)
    # A cast from before an optimizer's step would be stale, and one made under no_grad would lose the gradient.
    casts, conditions = _cache.casts, (dtype, private.version(value), is_grad_enabled())
    entry = casts.get(id(value))
    if entry is None or entry[1] != conditions:
        entry = casts[id(value)] = value, conditions, value.to(dtype=dtype)
    return entry[2]


def _refuse_probabilities(*arguments: Any, **keywords: Any) -> Tensor:
    raise RuntimeError(
        "binary_cross_entropy and BCELoss are unsafe to autocast, because their gradients can overflow in 16 bits. "
        "Drop the sigmoid and use binary_cross_entropy_with_logits or BCEWithLogitsLoss, or compute the loss outside "
        "torch.autocast."
    )
