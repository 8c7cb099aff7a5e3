"""Streams and events. The device has one queue, which runs its work in order, and every stream is that queue."""

import contextlib
from typing import Any

import torch

from clgen.runtime import Marker
from torch_bridge.compat import private
from torch_bridge.device import state
from torch_bridge.device.state import DeviceLike
from torch_bridge.native.library import front
from torch_bridge.ocl import devices


class Stream(private.Stream):
    """The device's queue. Waiting for another stream or for an event is free, since all work is in order already."""

    def __new__(cls, device: DeviceLike = None, priority: int = 0) -> "Stream":
        index = state.index_of(device)
        if index != state.current_index():
            state.describe(index)
        return super().__new__(cls, stream_id=0, device_index=index, device_type=private.DEVICE_TYPE_CODE)

    def query(self) -> bool:
        """Whether all work is done."""
        return not devices.is_in_use(self.device) or state.device().queue.is_idle()

    def synchronize(self) -> None:
        devices.synchronize(self.device)

    def record_event(self, event: torch.Event | None = None) -> torch.Event:
        event = Event() if event is None else event
        event.record(self)
        return event

    def wait_event(self, event: torch.Event) -> None:
        event.wait(self)

    def wait_stream(self, stream: torch.Stream) -> None:
        _check(stream)

    def __enter__(self) -> "Stream":
        set_stream(self)
        return self

    def __exit__(self, *exception: object) -> None:
        pass


class Event(private.Event):
    """A point in the queue. Recording one does not wait."""

    def __new__(cls, *args: Any, **kwargs: Any) -> "Event":
        # torch's part needs a guard, which the Python front has only once the device is open.
        return super().__new__(cls, state.DEVICE_TYPE if front else "cpu")

    def __init__(self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False) -> None:
        if interprocess:
            raise NotImplementedError("An event on ocl cannot be shared with another process")
        self._is_timed = enable_timing
        self._marker: Marker | None = None

    @property
    def device(self) -> torch.device:  # type: ignore[override]
        return torch.device(state.DEVICE_TYPE) if self._marker is None else state.torch_device()

    def record(self, stream: torch.Stream | None = None) -> None:
        self._marker = state.use(None if stream is None else _check(stream).device).queue.mark(self._is_timed)

    def wait(self, stream: torch.Stream | None = None) -> None:
        if stream is not None:
            _check(stream)

    def query(self) -> bool:
        """Whether the work before the event is done."""
        return self._marker is None or self._marker.is_reached()

    def synchronize(self) -> None:
        if self._marker is not None:
            self._marker.wait()

    def elapsed_time(self, end_event: torch.Event) -> float:
        """Milliseconds on the device's clock. Waits for both events."""
        if not isinstance(end_event, Event):
            raise TypeError(f"Expected an event of ocl, but got: {end_event!r}")
        if not (self._is_timed and end_event._is_timed):
            raise ValueError("elapsed_time needs two events that were made with enable_timing=True")
        if self._marker is None or end_event._marker is None:
            raise ValueError("elapsed_time needs two events that have been recorded")
        return self._marker.microseconds_until(end_event._marker) / 1000


def _check(stream: torch.Stream) -> torch.Stream:
    if not isinstance(stream, torch.Stream) or stream.device.type != state.DEVICE_TYPE:
        raise TypeError(f"Expected a stream of ocl, but got: {stream!r}")
    return stream


def current_stream(device: DeviceLike = None) -> Stream:
    return Stream(device)


def default_stream(device: DeviceLike = None) -> Stream:
    return Stream(device)


def set_stream(stream: torch.Stream | None) -> None:
    """Makes the stream's device the current one."""
    if stream is not None:
        state.select(_check(stream).device)


def stream(stream: torch.Stream | None) -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext() if stream is None else devices.device(_check(stream).device)


def is_current_stream_capturing() -> bool:
    """There are no graphs to capture."""
    return False
