"""Gets past a library's fixed list of devices, without changing what any other code sees."""

import sys
import types
from collections.abc import Callable, Collection
from typing import Any


class Disguised:
    """Has the attributes of `original`, but for those that are given."""

    def __init__(self, original: Any, **attributes: Any) -> None:
        self._original = original
        vars(self).update(attributes)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)


def with_globals(function: Any, **names: Any) -> Callable[..., Any]:
    """A copy of `function` in which these global names mean something else."""
    namespace = function.__globals__ | names
    copy = types.FunctionType(function.__code__, namespace, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def rebind(packages: Collection[str], name: str, original: Any, replacement: Any) -> None:
    """Also reaches the packages' modules that have already imported `original` by name."""
    for module_name, module in list(sys.modules.items()):
        namespace = getattr(module, "__dict__", {})
        if module_name.partition(".")[0] in packages and namespace.get(name) is original:
            namespace[name] = replacement
