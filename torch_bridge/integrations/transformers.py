"""transformers' `generate` compiles its decoding step on the device wherever it would on CUDA.

It has a fixed list of such devices. Its other conditions, such as a static cache and `disable_compile`, stay its own.
"""

import functools
from types import ModuleType
from typing import Any

import torch

from torch_bridge.device import state
from torch_bridge.integrations.disguise import Disguised

_DECISION = "_valid_auto_compile_criteria"


def adapt(generation: ModuleType) -> None:
    original = getattr(generation.GenerationMixin, _DECISION)

    @functools.wraps(original)
    def should_compile(model: Any, *arguments: Any, **keywords: Any) -> Any:
        if model.device.type == state.DEVICE_TYPE:
            model = Disguised(model, device=torch.device("cuda"))
        return original(model, *arguments, **keywords)

    setattr(generation.GenerationMixin, _DECISION, should_compile)
