"""Python functions without loops, written for one plan.

In a model's step, whatever an operator touches is out of the processor's cache when its turn comes. So a loop over a
plan's parts costs several times what it does in a benchmark of that operator alone.
"""

import functools
from collections.abc import Callable, Iterable
from types import CodeType, FunctionType
from typing import Any

_GLOBALS = {"__builtins__": __builtins__}


class Writer:
    """Values never enter the text. They are default arguments, so plans of one form share their code."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._values: list[Any] = []

    def name(self, value: Any) -> str:
        self._values.append(value)
        return f"value{len(self._values) - 1}"

    def function(self, *parameters: str) -> Callable[..., Any]:
        names = [*parameters, *(f"value{at}" for at in range(len(self._values)))]
        text = "\n    ".join([f"def written({', '.join(names)}):", *self.lines])
        return FunctionType(_compiled(text), _GLOBALS, argdefs=tuple(self._values))


def as_tuple(items: Iterable[str]) -> str:
    return f"({''.join(f'{item}, ' for item in items)})"


@functools.lru_cache(maxsize=1024)
def _compiled(text: str) -> CodeType:
    module = compile(text, "<clgen operator>", "exec")
    return next(constant for constant in module.co_consts if isinstance(constant, CodeType))
