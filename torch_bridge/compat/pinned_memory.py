"""`pin_memory()`, and a factory with that option, give ordinary memory, which from then on passes for pinned.

torch asks the accelerator for a pinned allocator, which only C++ can supply, so a `DataLoader` would raise. FSDP pins
its offloaded shards again at each step, and would update a stale copy if that made a new one.
"""

import functools
from collections.abc import Callable
from typing import Any

from torch import Tensor

from torch_bridge.compat import builtins, dynamo, library


class _Factory(builtins.Replacement):
    """A kernel for the CPU's `empty` would slow every operator there."""

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if not keywords.get("pin_memory"):
            return self.original(*arguments, **keywords)
        return _marked(self.original(*arguments, **{**keywords, "pin_memory": False}))


def _method(original: Callable[..., Tensor]) -> Callable[..., Tensor]:
    factory = _Factory(original)
    method = functools.wraps(original)(lambda *arguments, **keywords: factory(*arguments, **keywords))
    dynamo.hide(method)
    return method


def install() -> None:
    library.register("_pin_memory", _pin, "CPU")
    library.register("is_pinned", _is_pinned, "CPU")
    for path in builtins.FACTORIES:
        if not path.startswith("sparse"):
            builtins.replace(path, _Factory)
    for name in builtins.FACTORY_METHODS:
        setattr(Tensor, name, _method(getattr(Tensor, name)))


def _pin(tensor: Tensor, device: Any = None) -> Tensor:
    return _marked(tensor.clone())


def _marked(tensor: Tensor) -> Tensor:
    if not tensor.is_cpu:
        raise RuntimeError("Only dense CPU tensors can be pinned")
    storage: Any = tensor.untyped_storage()
    storage.passes_for_pinned = True
    return tensor


def _is_pinned(tensor: Tensor, device: Any = None) -> bool:
    return hasattr(tensor.untyped_storage(), "passes_for_pinned")
