"""Drivers' threads and locks do not survive a fork, so a forked child gets an error where it would hang."""

import ctypes
import os
import weakref
from typing import NoReturn, Protocol

from clgen.errors import ClgenError

_driver_started = False
_forked = False


class Guarded(Protocol):
    def disable_after_fork(self) -> None: ...


_guarded: weakref.WeakSet[Guarded] = weakref.WeakSet()


def refuse(*arguments: object) -> NoReturn:
    raise ClgenError(
        "OpenCL cannot be used in a process that was forked after its parent had started OpenCL. "
        'Use the "spawn" start method of multiprocessing, or keep the work of the child on the CPU.'
    )


def is_forked() -> bool:
    return _forked


def enter_driver() -> None:
    """Call before talking to a driver."""
    global _driver_started
    if _forked:
        refuse()
    _driver_started = True


def guard(owner: Guarded) -> None:
    """Has `owner` disable itself in a forked child, which spares hot paths a check of their own."""
    _guarded.add(owner)


def _after_fork() -> None:
    global _forked
    _forked = _driver_started
    for owner in _guarded:
        # Leak it: releasing a queue or an event waits for driver threads that the child does not have.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(owner))
        owner.disable_after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
