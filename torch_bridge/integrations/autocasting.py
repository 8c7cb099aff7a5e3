"""Another library's product under autocast, where its general kernel would run in the lower precision."""

from typing import Any

import torch

from torch_bridge.compat import library, private
from torch_bridge.compat.private import OpOverload
from torch_bridge.device import state


def lower_precision(operator: OpOverload, *positions: int) -> None:
    """Only these arguments are cast, since the others hold the weight."""

    def cast(value: Any) -> Any:
        is_eligible = value is not None and value.dtype in (torch.float32, torch.float16, torch.bfloat16)
        return value.to(torch.get_autocast_dtype(state.DEVICE_TYPE)) if is_eligible else value

    def kernel(*arguments: Any) -> Any:
        with private.without_autocast():
            return operator(*(cast(value) if at in positions else value for at, value in enumerate(arguments)))

    library.register(operator, kernel, library.AUTOCAST)
