"""The loaded native front, or None. src/front.cpp has the other side of each function."""

import ctypes
import warnings
from ctypes import c_bool, c_char_p, c_int64, c_uint64, c_void_p
from typing import Any

import torch  # noqa: F401 - the library links to torch's, which must be loaded first

from clgen.config import config
from clgen.errors import BuildError
from torch_bridge.native import build

_FUNCTIONS: dict[str, tuple[Any, ...]] = {  # the result, then the parameters
    "register_device": (None,),
    "serve": (None, c_char_p, c_bool),
    "autocast": (None, c_char_p, c_int64, c_int64),
    "clear_casts": (None,),
    "select": (None, c_int64),
    "open": (None, c_void_p),
    "close": (None,),
    "disable_after_fork": (None,),
    "collect": (None, c_bool),
    "kernel": (c_int64, c_void_p, c_char_p),
    "launch": (c_int64, c_char_p, c_char_p, c_int64, c_char_p, c_int64),
    "drain": (c_int64, c_void_p, c_void_p),
    "learn_graph": (None, c_char_p),
    "forget": (None,),
    "draw": (None, c_void_p, c_void_p),
    "set_default_generator": (None, c_void_p),
    "buffer": (c_void_p, c_uint64),
    "statistics": (None, c_void_p),
    "reset_peaks": (None,),
    "reset_counts": (None,),
    "set_limit": (None, c_int64),
    "shrink_cache": (None, c_int64),
    "take_unpinned": (c_void_p,),
}


class Front:
    """Has the library's functions, without their prefix."""

    def __init__(self, library: ctypes.CDLL) -> None:
        for name, (result, *parameters) in _FUNCTIONS.items():
            function = getattr(library, f"clgen_{name}")
            function.restype, function.argtypes = result, parameters
            setattr(self, name, function)


def _load() -> Any:
    try:
        path = build.built()
        try:
            return Front(ctypes.CDLL(str(path)))
        except OSError as error:
            failure = build.note_failure(path, f"The library could not be loaded: {error}")
            warnings.warn(f"clgen runs its slower Python front, because {failure}", RuntimeWarning, stacklevel=2)
            raise failure from None
    except build.Unavailable as reason:
        if config.native == "1":
            raise BuildError(f"CLGEN_NATIVE is 1, but there is no native front: {reason}") from None
        return None


front = _load()
