"""Gives `torch.profiler` the device's work: kernels under their operators, and a track in its trace."""

import collections
import json
from collections.abc import Iterator
from typing import Any

import torch
from torch.autograd.profiler_util import FunctionEvent

from clgen.runtime import TracedTransfer
from torch_bridge.device import state
from torch_bridge.profiling.collecting import Notes
from torch_bridge.profiling.files import process_event, span_event

_DEVICE_PROCESS = 0  # in a trace, whose other processes have the system's numbers


def _runs(notes: Notes, name: str, noted_at: float) -> Iterator[tuple[str, float, float]]:
    """The name, start and duration of each, on the clock by which the note was left at `noted_at`."""
    written, done = notes.left[name]
    for each in done:
        label = f"Memcpy {each.direction}" if isinstance(each, TracedTransfer) else each.kernel_name
        yield label, each.start_us - written + noted_at, each.duration_us


def with_device_events(events: list[Any], notes: Notes) -> list[Any]:
    """`events` are in the order of their starts, the longer first."""
    kept, index, last_id = [], state.current_index(), max((event.id for event in events), default=0)
    callers: dict[int, list[Any]] = collections.defaultdict(list)  # by thread
    for event in events:
        stack = callers[event.thread]
        while stack and stack[-1].time_range.end < event.time_range.end:
            stack.pop()
        if event.name not in notes.left:
            kept.append(event)
            stack += [] if event.is_async else [event]
            continue
        for name, start, duration in _runs(notes, event.name, event.time_range.start):
            if stack:
                stack[-1].append_kernel(name, index, duration)
            place = {"device_type": torch.autograd.DeviceType.PrivateUse1, "device_index": index}
            last_id += 1
            kept.append(
                FunctionEvent(
                    last_id,
                    name,
                    event.thread,
                    start,
                    start + duration,
                    trace_name=name,
                    use_device=state.DEVICE_TYPE,
                    input_shapes=[],
                    stack=[],
                    **place,
                )
            )
    return sorted(kept, key=lambda event: (event.time_range.start, -event.time_range.end))


def add_device_track(path: str, notes: Notes) -> None:
    with open(path, encoding="utf-8") as file:
        trace = json.load(file)
    events = [process_event(_DEVICE_PROCESS, str(state.torch_device()))]
    for event in trace["traceEvents"]:
        if event.get("name") not in notes.left:
            events.append(event)
            continue
        for name, start, duration in _runs(notes, event["name"], event["ts"]):
            events.append(span_event(name, _DEVICE_PROCESS, 0, start, duration) | {"cat": "kernel"})
    with open(path, "w", encoding="utf-8") as file:
        json.dump(trace | {"traceEvents": events}, file)
