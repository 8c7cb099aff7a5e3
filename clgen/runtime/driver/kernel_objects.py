"""Creating `pyopencl.Kernel` objects cheaply.

pyopencl gives each new kernel generated Python code for `kernel(...)`, which it keeps in an SQLite file. That
takes from 0.1 ms to several, and we never call it. It offers no way to opt out, so its generator is wrapped to
do nothing for our kernels, while those of other users of pyopencl in the process stay whole.
"""

import functools
import threading
from typing import Any

import pyopencl as cl
from pyopencl._cl import _Program

_thread = threading.local()


def create_kernel(program: _Program, name: str) -> cl.Kernel:
    """A kernel that takes `set_arg` and `enqueue_nd_range_kernel`, but cannot be called."""
    _wrap_generator()
    _thread.creating = True
    try:
        return cl.Kernel(program, name)
    finally:
        _thread.creating = False


@functools.cache
def _wrap_generator() -> None:
    from pyopencl import invoker  # late, because importing it creates its folder

    generate = invoker.generate_enqueue_and_set_args

    def generate_unless_ours(*arguments: Any, **keywords: Any) -> Any:
        return (None, None) if getattr(_thread, "creating", False) else generate(*arguments, **keywords)

    invoker.generate_enqueue_and_set_args = generate_unless_ours
