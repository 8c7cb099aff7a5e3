"""Keeps DistributedDataParallel's record of which parameters were used on the host.

With `find_unused_parameters` or `static_graph`, its reducer keeps that record on the device and fills it through
pinned memory, which the Python front lacks. On the host it needs none, and Gloo would take it there anyway.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.distributed import Reducer
from torch.utils._python_dispatch import TorchDispatchMode

from torch_bridge.device import state


class _IntegersOnHost(TorchDispatchMode):
    """The record is the one integer tensor that a reducer makes: the others hold gradients."""

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        keywords = kwargs or {}
        is_record = operator is torch.ops.aten.empty.memory_format and keywords.get("dtype") is torch.int32
        if is_record and getattr(keywords.get("device"), "type", None) == state.DEVICE_TYPE:
            keywords["device"] = torch.device("cpu")
        return operator(*args, **keywords)


def install() -> None:
    for name in ("__init__", "_set_static_graph"):
        setattr(Reducer, name, _with_record_on_host(getattr(Reducer, name)))


def _with_record_on_host(method: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(method)
    def wrapper(*arguments: Any, **keywords: Any) -> None:
        if not state.is_open():
            return method(*arguments, **keywords)
        with _IntegersOnHost():  # type: ignore[no-untyped-call]
            return method(*arguments, **keywords)

    return wrapper
