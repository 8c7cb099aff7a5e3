"""One file for each other library, or optional part of torch, that needs help on the device, and is loaded after it."""

import functools
import pkgutil
from types import ModuleType

from torch_bridge.compat import jagged
from torch_bridge.integrations.importing import when_imported

_ADAPTERS = {  # by the module that each waits for
    "accelerate.state": "accelerate:adapt",
    "bitsandbytes": "bitsandbytes:adapt",
    "diffusers.models.model_loading_utils": "diffusers:adapt_loading",
    "diffusers.utils.torch_utils": "diffusers:adapt_device",
    "lightning.fabric": "lightning:adapt_fabric",
    "lightning.pytorch": "lightning:adapt_trainer",
    "lightning_fabric": "lightning:adapt_fabric",
    "optimum.quanto": "quanto:adapt",
    "pytorch_lightning": "lightning:adapt_trainer",
    "safetensors": "safetensors:adapt",
    "sentence_transformers": "sentence_transformers:adapt",
    jagged.OPERATORS: "jagged_attention:adapt",
    "torch.nn.attention.flex_attention": "flex_attention:adapt",
    "torchao.quantization": "torchao:adapt",
    "torchvision": "torchvision:adapt",
    "transformers.cache_utils": "transformers:adapt_caches",
    "transformers.generation.utils": "transformers:adapt_generation",
    "transformers.modeling_utils": "transformers:adapt_loading",
    "transformers.pipelines.base": "transformers:adapt_pipelines",
    "transformers.trainer": "transformers:adapt_trainer",
    "transformers.training_args": "transformers:adapt_training_arguments",
}


def install() -> None:
    for name, adapter in _ADAPTERS.items():
        when_imported(name, functools.partial(_adapt, adapter))


def _adapt(adapter: str, module: ModuleType) -> None:
    pkgutil.resolve_name(f"{__name__}.{adapter}")(module)
