"""Two parts of autocast that torch keeps for its own devices.

Python cannot reach the cache of cast weights, so ours is emptied along with it. And higher-order operators, such as
`torch.cond` and a compiled checkpoint, raise under any autocast that is not on torch's list.
"""

import functools
from collections.abc import Callable

import torch
from torch import _ops


def install(clear_cache: Callable[[], None]) -> None:
    clear_torchs_cache = torch.clear_autocast_cache

    @functools.wraps(clear_torchs_cache)
    def clear_both() -> None:
        clear_torchs_cache()
        clear_cache()

    torch.clear_autocast_cache = clear_both

    key = torch._C.DispatchKey.AutocastPrivateUse1  # type: ignore[attr-defined]
    _ops._HIGHER_ORDER_OP_DEFAULT_FALLTHROUGH_DISPATCH_KEYS.append(key)
    for operator in _ops._higher_order_ops.values():
        operator.fallthrough(key)
