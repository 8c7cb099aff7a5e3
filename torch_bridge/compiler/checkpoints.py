"""Random operators in a checkpointed block, which must draw the same numbers when the backward pass runs them again.

torch wraps each in one of two operators that know only its own devices. These take their place.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from torch_bridge.device import generators, state


def _generator_for(arguments: Sequence[Any], keywords: Mapping[str, Any]) -> torch.Generator:
    devices = (each.device for each in arguments if isinstance(each, torch.Tensor))
    device = torch.device(keywords.get("device") or next(devices, "cpu"))
    return generators.default_generator if device.type == state.DEVICE_TYPE else torch.default_generator


def run_and_save_state(operator: Callable[..., Any], *arguments: Any, **keywords: Any) -> tuple[torch.Tensor, Any]:
    return _generator_for(arguments, keywords).get_state(), operator(*arguments, **keywords)


def run_with_state(saved: torch.Tensor, operator: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    generator = _generator_for(arguments, keywords)
    current = generator.get_state()
    try:
        generator.set_state(saved)
        return operator(*arguments, **keywords)
    finally:
        generator.set_state(current)
