"""Calls the Python functions that a user hands over, by their parameters' names."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from clgen.errors import ProblemError


class ByName:
    """A function that is given those of the `offered` values that it names."""

    def __init__(self, role: str, function: Callable[..., Any], offered: Iterable[str]) -> None:
        self.role, self.function, offered = role, function, list(offered)
        try:
            parameters = inspect.signature(function).parameters.values()
        except (TypeError, ValueError):
            raise ProblemError(f"{role} must be a function, such as a lambda, not {function!r}") from None
        takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters)
        self._names = offered if takes_all else [each.name for each in parameters if each.name in offered]
        for each in parameters:
            if each.name not in offered and each.default is each.empty and each.kind is not each.VAR_KEYWORD:
                raise ProblemError(f"{role} asks for {each.name}, but can only have {', '.join(offered)}")

    def __call__(self, values: Mapping[str, Any]) -> Any:
        try:
            return self.function(**{name: values[name] for name in self._names})
        except Exception as error:
            raise ProblemError(f"{self.role} raised {type(error).__name__}: {error}") from error
