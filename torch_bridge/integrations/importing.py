"""Calls a function once a module has been imported, without importing it."""

import sys
import warnings
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Adapter = Callable[[ModuleType], None]

_waiting: dict[str, Adapter] = {}


def when_imported(name: str, adapt: Adapter) -> None:
    """If `adapt` fails, as it may on a version that it does not know, the import still succeeds, with a warning."""
    _waiting[name] = adapt
    if (module := sys.modules.get(name)) is not None:
        _adapt(name, module)
    elif _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


def _adapt(name: str, module: ModuleType) -> None:
    if (adapt := _waiting.pop(name, None)) is None:
        return
    try:
        adapt(module)
    except Exception as error:
        library = name.partition(".")[0]
        version = getattr(module, "__version__", None) or getattr(sys.modules.get(library), "__version__", "")
        warnings.warn(
            f"clgen does not know this version of {name} ({version or 'unnumbered'}), so parts of it may be slow or "
            f"fail on ocl: {type(error).__name__}: {error}",
            RuntimeWarning,
            stacklevel=2,
        )


class _Finder:
    """Finds what the other finders do. Libraries also ask for a spec only to learn what is installed."""

    @classmethod
    def find_spec(cls, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _waiting:
            return None
        for finder in sys.meta_path[sys.meta_path.index(cls) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _Loader(name, spec.loader)  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    def __init__(self, name: str, loader: Any) -> None:
        self._name, self._loader = name, loader

    def __getattr__(self, attribute: str) -> Any:
        return getattr(object.__getattribute__(self, "_loader"), attribute)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader  # some tools go by a loader's type
        self._loader.exec_module(module)
        _adapt(self._name, module)
