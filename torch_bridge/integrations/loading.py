"""What Hugging Face's libraries share in loading a model."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from torch_bridge.device.aliases import is_ours


def without_warm_up(original: Callable[..., Any]) -> Callable[..., Any]:
    """It allocates the whole model in one piece, which many drivers refuse, and our pool could not cut up."""

    @functools.wraps(original)
    def warm_up(model: Any, device_map: Mapping[str, Any], *arguments: Any, **keywords: Any) -> Any:
        elsewhere = {name: place for name, place in device_map.items() if not is_ours(place)}
        return original(model, elsewhere, *arguments, **keywords)

    return warm_up
