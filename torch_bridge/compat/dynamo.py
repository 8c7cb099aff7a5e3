"""Hides our functions from `torch.compile`.

After a graph break, Dynamo tries to compile every Python function that starts, even a kernel that C++ has called.
Marking the code costs nothing per call, and unlike `torch.compiler.disable` does not import Dynamo.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch

_frames: Any = torch._C._dynamo.eval_frame


def hide(function: Callable[..., Any], *, with_callees: bool = True) -> None:
    while isinstance(function, functools.partial):
        function = function.func
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    if code is not None:
        skip, default = _frames._FrameAction.SKIP, _frames._FrameAction.DEFAULT
        _frames.set_code_exec_strategy(code, _frames._FrameExecStrategy(skip, skip if with_callees else default))
