"""`pin_memory()` gives an ordinary copy.

torch asks the accelerator for a pinned allocator, which only C++ can supply, so a `DataLoader` would raise.
"""

from torch_bridge.compat import library


def install() -> None:
    library.register("_pin_memory", lambda tensor, device=None: tensor.clone(), "CPU")
