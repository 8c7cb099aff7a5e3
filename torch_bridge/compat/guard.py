"""The Python front's device guard.

When a hook raises in a backward pass, C++ unwinds through a destructor that calls the guard's `type_`. Python would
fail that call because an exception is pending, and the process would abort. So `type_` puts the exception aside.

It is registered only when the device is first used. A guard makes autograd start a thread, after which a forked child
can run no backward pass, even on the CPU.
"""

import functools
import threading
from typing import Any

import torch

from torch_bridge.compat import dynamo
from torch_bridge.native.library import front

_DEVICE_TYPES = (torch._C._autograd.DeviceType.PrivateUse1,)
put_aside = threading.local()


class _Guard(torch._C._acc.DeviceGuard):
    @staticmethod
    def type_() -> Any:
        try:
            # Python tells an index of -1 from a failure by looking for a pending exception, which it then raises.
            return _DEVICE_TYPES[-1]
        except BaseException as error:
            put_aside.error = error
            return _DEVICE_TYPES[0]


@functools.cache
def install() -> object:
    """The cache keeps the guard alive."""
    if front:
        return None
    dynamo.hide(_Guard.type_)
    torch._C._acc.register_python_privateuseone_device_guard(guard := _Guard())
    return guard
