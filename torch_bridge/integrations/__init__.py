"""One file for each other library that needs help to use the device. Its `adapt` runs once that library is imported."""

import functools
import importlib
from types import ModuleType

from torch_bridge.integrations.importing import when_imported

_WATCHED = {  # by our file, the module that it waits for
    "bitsandbytes": "bitsandbytes",
    "quanto": "optimum.quanto",
    "safetensors": "safetensors",
    "torchao": "torchao.quantization",
    "transformers": "transformers.generation.utils",
}


def install() -> None:
    for ours, theirs in _WATCHED.items():
        when_imported(theirs, functools.partial(_adapt, ours))


def _adapt(ours: str, module: ModuleType) -> None:
    importlib.import_module(f"{__name__}.{ours}").adapt(module)
