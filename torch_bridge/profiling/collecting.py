"""Joins the runtime's timings with torch's own record of operator calls.

After each launch an empty `record_function` block is left in torch's record. Its place there names the operator, and
its time ties the two clocks together. Unlike a dispatch mode, this does not change which code a program runs.
"""

import contextlib
import itertools
import time
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from clgen.ir.byte_counts import format_bytes
from clgen.runtime import Device, TracedLaunch, TracedTransfer
from torch_bridge.compat import library, private
from torch_bridge.profiling.records import DeviceActivity, HostActivity, parse_label

_NOTE = "clgen note "
_NO_OPERATOR = "(no operator)"
_UNWATCHED = "(another thread)"

Traced = TracedLaunch | TracedTransfer


class Notes:
    def __init__(self) -> None:
        self.left: dict[str, tuple[float, Sequence[Traced]]] = {}  # by name: when each was left, and what it is about
        self._numbers = itertools.count()

    def leave(self, done: Sequence[Traced]) -> None:
        name = f"{_NOTE}{next(self._numbers)}"
        with private.record_function(name):
            self.left[name] = time.perf_counter_ns() / 1000, done


@contextlib.contextmanager
def collect(device: Device, on_device: list[DeviceActivity], on_host: list[HostActivity]) -> Iterator[None]:
    """Fills the two lists when the block ends, even by an exception."""
    if private.is_profiling():
        raise RuntimeError("torch.ocl.profile cannot start while another profile or torch.profiler is running")
    notes = Notes()
    recorder = torch.autograd.profiler.profile(use_kineto=True)
    recorder.__enter__()
    try:
        notes.leave(())
        with device.queue.listen(notes.leave):
            yield
    finally:
        recorder.__exit__(None, None, None)
        _join(recorder.function_events, notes.left, on_device, on_host)


def _join(
    events: Sequence[Any],
    notes: dict[str, tuple[float, Sequence[Traced]]],
    on_device: list[DeviceActivity],
    on_host: list[HostActivity],
) -> None:
    found = {event.name: event for event in events if event.name in notes}
    first = f"{_NOTE}0"
    began_in_torch, began = found[first].time_range.start, notes[first][0]
    for event in events:
        if event.name not in notes:
            span = event.time_range
            on_host.append(HostActivity(event.name, event.thread, span.start - began_in_torch, span.elapsed_us()))

    kernels = {f"aten::{name.partition('.')[0]}" for name in library.implemented()}
    for name, (written, done) in notes.items():
        if note := found.get(name):
            operator, scopes = _caller(note, kernels)
            shift = note.time_range.start - began_in_torch - written
        else:
            operator, scopes, shift = _UNWATCHED, (), -began
        on_device += (_activity(each, operator, scopes, shift) for each in done)
    on_device.sort(key=lambda activity: activity.start_us)


def _caller(note: Any, kernels: set[str]) -> tuple[str, tuple[str, ...]]:
    """The outermost call with a kernel for the device, since a kernel may call further operators; and its scopes."""
    names: list[str] = []
    while note := note.cpu_parent:
        names.insert(0, note.name)
    operators = [at for at, name in enumerate(names) if "::" in name and not name.startswith("autograd::")]
    if not operators:
        return _NO_OPERATOR, tuple(names)
    at = next((at for at in operators if names[at] in kernels), operators[-1])
    return names[at], tuple(names[:at])


def _activity(traced: Traced, operator: str, scopes: tuple[str, ...], shift: float) -> DeviceActivity:
    if isinstance(traced, TracedTransfer):
        what = traced.direction, format_bytes(traced.nbytes), "", ""
    else:
        what = traced.kernel_name, *parse_label(traced.label)
    return DeviceActivity(operator, scopes, *what, traced.start_us + shift, traced.duration_us)
