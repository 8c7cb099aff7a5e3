"""`torch.compile` knows the back end `clgen`, and takes it by default for a graph on the device.

It is registered when `torch.compile` is first used, because importing Dynamo takes seconds.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

import torch

from torch_bridge.compat import generator
from torch_bridge.device import state

NAME = "clgen"


def install() -> None:
    named: Any = torch._TorchCompileWrapper
    default: Any = torch._TorchCompileInductorWrapper
    inductor = default.__call__

    # Inductor's only hook for a device is a whole code generator, and the default back end is one for all devices.
    @functools.wraps(inductor)
    def by_device(self: Any, graph: torch.fx.GraphModule, inputs: list[Any], **keywords: Any) -> Any:
        return clgen(graph, inputs) if _uses_device(graph, inputs) else inductor(self, graph, inputs, **keywords)

    named.__init__, default.__init__ = _registering(named.__init__), _registering(default.__init__)
    default.__call__ = by_device
    if "torch._dynamo" in sys.modules:
        _register()


def _registering(construct: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(construct)
    def register_and_construct(*arguments: Any, **keywords: Any) -> None:
        _register()
        construct(*arguments, **keywords)

    return register_and_construct


def clgen(graph: torch.fx.GraphModule, inputs: list[Any], *, mode: str | None = None) -> Any:
    """Every `mode` compiles alike: replay is always on, and tuning has its own switches."""
    from torch_bridge.compiler.backend import compile_graph

    return compile_graph(graph, inputs)


@functools.cache
def _register() -> None:
    from torch._dynamo import register_backend

    register_backend(clgen, name=NAME)  # type: ignore[arg-type]
    generator.show_to_dynamo()


def _uses_device(graph: torch.fx.GraphModule, inputs: list[Any]) -> bool:
    values = [*inputs, *(node.meta.get("example_value") for node in graph.graph.nodes)]
    return any(isinstance(value, torch.Tensor) and value.device.type == state.DEVICE_TYPE for value in values)
