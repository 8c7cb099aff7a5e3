"""Standing before those of torch's functions that are written in C.

A `TorchFunctionMode` could do that too, but it would send every operator through Python.
"""

import functools
import importlib
from collections.abc import Callable
from typing import Any

from torch.jit._builtins import _find_builtin, _register_builtin
from torch.utils._device import _device_constructors

_LIKE = "empty full ones rand randint randn zeros"
_WINDOWS = "bartlett blackman hamming hann kaiser"
_OTHERS = """
    arange as_tensor asarray empty_permuted empty_strided eye fft.fftfreq fft.rfftfreq from_file linspace logspace
    normal randperm range scalar_tensor tensor tril_indices triu_indices
"""
# Those that take `device`, by their paths below `torch`.
FACTORIES = (
    *_OTHERS.split(),
    *(name + suffix for name in _LIKE.split() for suffix in ("", "_like")),
    *(f"{name}_window" for name in _WINDOWS.split()),
    *(f"sparse_{name}_tensor" for name in ("bsc", "bsr", "compressed", "coo", "csc", "csr")),
)
FACTORY_METHODS = ("new_empty", "new_empty_strided", "new_full", "new_ones", "new_tensor", "new_zeros")


class Replacement:
    """Equal to the function that it replaces, because subclasses, modes and Dynamo look that one up in tables.

    A subclass defines `__call__`, which Dynamo traces through.
    """

    def __init__(self, original: Callable[..., Any]) -> None:
        functools.update_wrapper(self, original)  # type: ignore[arg-type]
        self.original = original

    def __eq__(self, other: object) -> bool:
        return self is other or bool(self.original == other)

    def __hash__(self) -> int:
        return hash(self.original)

    def __reduce__(self) -> str:
        return str(vars(self)["__name__"])

    def __repr__(self) -> str:
        return repr(self.original)


def replace(path: str, kind: Callable[[Any], Replacement]) -> None:
    """`path` is below `torch`."""
    _device_constructors()  # `with torch.device(...)` must know the originals
    owner, _, name = f"torch.{path}".rpartition(".")
    module = importlib.import_module(owner)
    original = getattr(module, name)
    replacement = kind(original)
    vars(replacement).update(__module__=owner, __name__=name, __qualname__=name)
    if operator := _find_builtin(original):
        _register_builtin(replacement, operator)  # TorchScript goes by identity
    setattr(module, name, replacement)
