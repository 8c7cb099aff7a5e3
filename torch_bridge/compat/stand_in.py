"""Catching the construction of a class that is written in C and cannot be changed."""

from collections.abc import Callable
from typing import Any

_CAN_BE_SUBCLASSED = 1 << 10  # Py_TPFLAGS_BASETYPE


def stand_in(original: type, construct: Callable[..., Any]) -> type:
    """A class that passes for `original`, and calls `construct` to make its instances. Its subclasses are ordinary."""

    def call(cls: type, *args: Any, **kwargs: Any) -> Any:
        return construct(*args, **kwargs) if cls is made else type.__call__(cls, *args, **kwargs)

    def meant(cls: type) -> type:
        return original if cls is made else cls

    methods = {
        "__call__": call,
        "__instancecheck__": lambda cls, value: type.__instancecheck__(meant(cls), value),
        "__subclasscheck__": lambda cls, other: other is cls or type.__subclasscheck__(meant(cls), other),
    }
    metaclass = type(f"{original.__name__}Type", (type(original),), methods)
    bases = (original,) if original.__flags__ & _CAN_BE_SUBCLASSED else ()
    made: type = metaclass(original.__name__, bases, {"__module__": original.__module__, "__doc__": original.__doc__})
    return made
