"""One file for each other library that needs help to use the device. None is loaded before its library is."""

import functools
import pkgutil
from types import ModuleType

from torch_bridge.integrations.importing import when_imported

_ADAPTERS = {  # by the module that each waits for
    "bitsandbytes": "bitsandbytes:adapt",
    "optimum.quanto": "quanto:adapt",
    "safetensors": "safetensors:adapt",
    "torchao.quantization": "torchao:adapt",
    "transformers.generation.utils": "transformers:adapt_generation",
    "transformers.modeling_utils": "transformers:adapt_loading",
}


def install() -> None:
    for name, adapter in _ADAPTERS.items():
        when_imported(name, functools.partial(_adapt, adapter))


def _adapt(adapter: str, module: ModuleType) -> None:
    pkgutil.resolve_name(f"{__name__}.{adapter}")(module)
