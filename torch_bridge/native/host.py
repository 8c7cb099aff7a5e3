"""What the native front asks of Python: whatever is rare, or ends in a message."""

import threading
from collections.abc import Callable

from clgen.runtime.driver import forking
from clgen.runtime.driver.errors import DEVICE_FAILED, driver_error
from clgen.runtime.pinned import PinnedPool
from torch_bridge.compat import library
from torch_bridge.device import state
from torch_bridge.native.library import front

_pinned = PinnedPool()
_latest = threading.local()  # a marker must live until the front has taken its event


def _open(index: int) -> None:
    forking.enter_driver()
    state.use(index)


def _mark(is_timed: int) -> int:
    _latest.marker = marker = state.device().queue.mark(bool(is_timed))
    return marker.event.int_ptr


def _refuse(error: Exception) -> None:
    raise error


def _pin(nbytes: int) -> int:
    if forking.is_forked():  # the front knows that only if the parent had opened the device
        return 0
    _pinned.take_back(iter(front.take_unpinned, None))
    return _pinned.allocate(nbytes, state.current_index())


def empty_host_cache() -> None:
    if front and not forking.is_forked():
        _pinned.take_back(iter(front.take_unpinned, None))
        _pinned.shrink(0)


# In the order of `Request` in src/driver.h. Each has as many of the three numbers as it wants.
REQUESTS: tuple[Callable[[int, int, int], int | None], ...] = (
    lambda index, *_: _open(index),
    lambda *_: state.device().queue.settle(),
    lambda *_: state.device().synchronize() if state.is_open() else None,
    lambda *_: not state.is_open() or state.device().queue.is_idle(),
    lambda is_timed, *_: _mark(is_timed),
    lambda target, source, nbytes: state.device().copy(target, source, nbytes),
    lambda collects_garbage, *_: state.device().memory.empty_cache(bool(collects_garbage)),
    lambda nbytes, *_: _refuse(state.device().memory.refusal(nbytes)),
    lambda address, *_: _refuse(state.device().memory.bad_address(address)),
    lambda code, *_: _refuse(driver_error(code, DEVICE_FAILED)),
    lambda nbytes, *_: _pin(nbytes),
    lambda ticks, *_: round(ticks * state.device().queue.timer.nanoseconds_per_tick),
)


def register() -> None:
    front.register_device()
    library.register_host(lambda request, *numbers: int(REQUESTS[request](*numbers) or 0))
