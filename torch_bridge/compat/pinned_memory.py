"""`pin_memory()` gives an ordinary copy, which from then on passes for pinned.

torch asks the accelerator for a pinned allocator, which only C++ can supply, so a `DataLoader` would raise. FSDP pins
its offloaded shards again at each step, and would update a stale copy if that made a new one.
"""

from typing import Any

from torch import Tensor

from torch_bridge.compat import library


def install() -> None:
    library.register("_pin_memory", _pin, "CPU")
    library.register("is_pinned", _is_pinned, "CPU")


def _pin(tensor: Tensor, device: Any = None) -> Tensor:
    pinned = tensor.clone()
    storage: Any = pinned.untyped_storage()
    storage.passes_for_pinned = True
    return pinned


def _is_pinned(tensor: Tensor, device: Any = None) -> bool:
    return hasattr(tensor.untyped_storage(), "passes_for_pinned")
