"""`torch.Generator("ocl")` gives the device's generator on the Python front, as does "cuda" where that is emulated.

torch asks the accelerator's C++ hooks for one, and raises when they are written in Python. The class itself is
immutable, so the call is caught in its metaclass.
"""

import functools
from typing import Any

import torch

from torch_bridge.compat.stand_in import stand_in
from torch_bridge.device import generators, state
from torch_bridge.device.aliases import translated
from torch_bridge.native.library import front

_Original = torch._C.Generator


def _construct(cls: type, *args: Any, **kwargs: Any) -> Any:
    if cls is _Original and len(args) + len(kwargs) == 1:
        device = translated(args[0] if args else kwargs.get("device"))
        if isinstance(device, str | int | torch.device) and torch.device(device).type == state.DEVICE_TYPE:
            return type.__call__(cls, device) if front else generators.Generator(device)
    return type.__call__(cls, *args, **kwargs)


def stand_in_class() -> type:
    """For versions of torch in which the metaclass is `type`: a class that passes for the original."""
    made = stand_in(_Original, functools.partial(_construct, _Original))
    made.__module__ = "torch"  # where pickle must find it
    return made


@functools.cache
def install() -> None:
    metaclass: Any = type(_Original)
    if metaclass is not type and metaclass.__call__ is type.__call__:
        metaclass.__call__ = _construct
    else:
        torch.Generator = stand_in_class()  # type: ignore[assignment,misc]


def show_to_dynamo() -> None:
    """Dynamo breaks the graph at a generator, but only at one of torch's own class. It fails on a subclass."""
    from torch._dynamo.variables.builder import VariableBuilder

    builder: Any = VariableBuilder
    wrap = builder._wrap

    @functools.wraps(wrap)
    def wrap_ours_alike(self: Any, value: Any) -> Any:
        return self.wrap_user_defined(value) if type(value) is generators.Generator else wrap(self, value)

    builder._wrap = wrap_ours_alike
