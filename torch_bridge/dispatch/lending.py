"""Lends operators on the CPU the host's part of a native generator, which they would refuse as it is."""

import contextlib
from collections.abc import Callable
from typing import Any

from torch_bridge.compat.private import OpOverload
from torch_bridge.device import generators
from torch_bridge.device.tensors import tensors_in


def lending_generator(op: OpOverload, kernel: Callable[..., Any]) -> Callable[..., Any]:
    """A generator of the device also serves CPU tensors. torch sends such a call here when the generator is native."""

    def choose(*args: Any, **kwargs: Any) -> Any:
        return (
            with_host_generator(op, args, kwargs) if only_generator_is_here(args, kwargs) else kernel(*args, **kwargs)
        )

    return choose


def only_generator_is_here(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    values = *args, *kwargs.values()
    return any(map(generators.is_native, values)) and all(each.is_cpu for each in tensors_in(values))


def with_host_generator(op: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    with contextlib.ExitStack() as stack:

        def lend(value: Any) -> Any:
            return stack.enter_context(generators.host_part(value)) if generators.is_native(value) else value

        return op(*map(lend, args), **{name: lend(value) for name, value in kwargs.items()})
