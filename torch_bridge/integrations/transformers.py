"""transformers goes by fixed lists of devices, both when it loads a model and when it decides to compile one."""

import functools
import inspect
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

import torch

from torch_bridge.device import state
from torch_bridge.integrations.disguise import Disguised

_DECISION = "_valid_auto_compile_criteria"


def adapt_generation(generation: ModuleType) -> None:
    """`generate` compiles wherever it would on CUDA: with a static cache, unless `disable_compile` is set."""
    original = getattr(generation.GenerationMixin, _DECISION)

    @functools.wraps(original)
    def should_compile(model: Any, *arguments: Any, **keywords: Any) -> Any:
        if model.device.type == state.DEVICE_TYPE:
            model = Disguised(model, device=torch.device("cuda"))
        return original(model, *arguments, **keywords)

    setattr(generation.GenerationMixin, _DECISION, should_compile)


def adapt_loading(modeling: ModuleType) -> None:
    if original := getattr(modeling.PreTrainedModel, "set_use_kernels", None):
        modeling.PreTrainedModel.set_use_kernels = _without_hub_kernels(original)
    if original := getattr(modeling, "caching_allocator_warmup", None):
        vars(modeling)["caching_allocator_warmup"] = _without_warm_up(original)


def _is_ours(place: Any) -> bool:
    """A device map also has "disk", and bare indices, which mean the accelerator."""
    return isinstance(place, int) or str(place).partition(":")[0] == state.DEVICE_TYPE


def _without_hub_kernels(original: Callable[..., Any]) -> Callable[..., Any]:
    """The hub has none for the device. `from_pretrained` would raise, where it should keep torch's layers."""
    signature = inspect.signature(original)

    @functools.wraps(original)
    def set_use_kernels(model: Any, use_kernels: Any, *arguments: Any, **keywords: Any) -> Any:
        given = signature.bind(model, use_kernels, *arguments, **keywords).arguments
        if use_kernels and given.get("kernel_config") is None:  # a user's own kernels are not dropped in silence
            places = {*(given.get("device_map") or {}).values(), *(each.device for each in model.parameters())}
            use_kernels = not any(map(_is_ours, places))
        return original(model, use_kernels, *arguments, **keywords)

    return set_use_kernels


def _without_warm_up(original: Callable[..., Any]) -> Callable[..., Any]:
    """It allocates the whole model in one piece, which many drivers refuse, and our pool could not cut up."""

    @functools.wraps(original)
    def warm_up(model: Any, device_map: Mapping[str, Any], *arguments: Any, **keywords: Any) -> Any:
        elsewhere = {name: place for name, place in device_map.items() if not _is_ours(place)}
        return original(model, elsewhere, *arguments, **keywords)

    return warm_up
