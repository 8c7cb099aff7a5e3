"""Notices edits to a user's functions, and to the values that they use."""

import dis
import functools
import hashlib
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType

import numpy as np

from clgen.custom.functions import ByName


def fingerprint(value: object) -> str:
    """Equal in every process for equal code and constants, wherever in its file a function stands."""
    return hashlib.sha256("\0".join(_parts(value, set())).encode(errors="backslashreplace")).hexdigest()[:12]


def _parts(value: object, seen: set[int]) -> Iterator[str]:
    inner: Iterable[object] = ()
    if isinstance(value, str | bytes | int | float | complex | np.generic | np.dtype | range | None):
        yield repr(value)
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield f"{value.dtype}{value.shape}{hashlib.sha256(value.tobytes()).hexdigest()}"
    elif isinstance(value, set | frozenset):
        yield from sorted(map(fingerprint, value))
    elif isinstance(value, tuple):
        inner = value
    elif isinstance(value, CodeType):
        inner = (value.co_code, value.co_consts, value.co_names, value.co_varnames)
    elif isinstance(value, list | dict | FunctionType):
        if id(value) not in seen:  # these can refer to themselves
            seen.add(id(value))
            inner = _used_by(value) if callable(value) else value.items() if isinstance(value, dict) else value
    elif isinstance(value, ByName):
        inner = (value.function,)
    elif isinstance(value, functools.partial):
        inner = (value.func, value.args, value.keywords)
    else:
        yield str(getattr(value, "__name__", type(value).__name__))
    for item in inner:
        yield from _parts(item, seen)


def _used_by(function: FunctionType) -> Iterator[object]:
    yield from (function.__code__, function.__defaults__, function.__kwdefaults__)
    yield from (cell.cell_contents for cell in function.__closure__ or ())
    for name in _names_in(function.__code__):
        used = function.__globals__.get(name)
        # Following another module's functions would take in whole libraries.
        if not isinstance(used, FunctionType) or used.__globals__ is function.__globals__:
            yield used


def _names_in(code: CodeType) -> Iterator[str]:
    # Not `co_names`, which holds attributes too: `x.size` must not take in a global that is called `size`.
    yield from (each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
