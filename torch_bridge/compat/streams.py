"""`torch.Stream` and `torch.Event` give those of `torch.ocl` when they are meant for the device.

torch's own ask the guard. The Python front's knows no queue, so they would never wait, and call all work done.
"""

from typing import Any

import torch

from torch_bridge.compat.stand_in import stand_in
from torch_bridge.device import state
from torch_bridge.device.aliases import translating
from torch_bridge.ocl import streams

_Stream, _Event = torch.Stream, torch.Event


def _is_ours(device: Any) -> bool:
    if isinstance(device, str | torch.device):
        return torch.device(device).type == state.DEVICE_TYPE
    return device is None or isinstance(device, int)


def _stream(*args: Any, **kwargs: Any) -> Any:
    if len(args) < 3 and "device_type" not in kwargs:
        is_ours = _is_ours(args[0] if args else kwargs.get("device"))
        return (streams.Stream if is_ours else _Stream)(*args, **kwargs)
    by_number = _Stream(*args, **kwargs)
    return streams.Stream(by_number.device) if _is_ours(by_number.device) else by_number


def _event(device: Any = None, **options: Any) -> Any:
    return streams.Event(**options) if _is_ours(device) else _Event(device, **options)


def install() -> None:
    classes = {"Stream": stand_in(_Stream, translating(_stream)), "Event": stand_in(_Event, translating(_event))}
    for module in (torch, torch._C):  # compiled code makes its own through the private names
        vars(module).update(classes)
