"""The private places that emulating CUDA needs."""

import sys
from collections.abc import Callable
from types import FrameType, ModuleType
from typing import Any

import torch
from torch.utils._device import DeviceContext

__all__ = ["DeviceContext", "frame_at"]

frame_at = sys._getframe


def before_starting(function: Callable[[], None]) -> None:
    """Puts `function` in place of the one that starts CUDA, which torch calls for anything that needs it."""
    torch.cuda._lazy_init = function


def module_of(frame: FrameType) -> str:
    """Where Dynamo computes a constant, the module is that of the code which it is tracing."""
    name = str(frame.f_globals.get("__name__"))
    if name.startswith("torch._dynamo.variables.") and (tracer := frame.f_locals.get("tx")):
        return str(tracer.f_globals.get("__name__"))
    return name


def answer_is_cuda_in_dynamo(variables: ModuleType, answer: Callable[[torch.device, str], bool]) -> None:
    """`answer` takes a tensor's device and the name of the module that asks."""

    def is_cuda(tensor: Any, tracer: Any) -> Any:
        name = str(tracer.f_globals.get("__name__"))
        return None if tensor.device is None else variables.ConstantVariable.create(answer(tensor.device, name))

    variables.TensorVariable.method_attr_is_cuda = is_cuda


TRACED_TENSORS = "torch._dynamo.variables.tensor"
