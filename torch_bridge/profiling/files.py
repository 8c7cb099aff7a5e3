"""A profile as a file for other programs."""

import csv
import json
from collections.abc import Sequence
from typing import Any, TextIO

from torch_bridge.profiling.records import DeviceActivity, HostActivity

_HOST, _DEVICE = 1, 2  # the trace's two processes
_CSV_HEADER = ("section", "kernel", "start (ms)", "end (ms)", "duraion(ms)")  # as pytorch_dlprim spells it


def process_event(process: int, name: str) -> dict[str, Any]:
    return {"ph": "M", "name": "process_name", "pid": process, "args": {"name": name}}


def span_event(name: str, process: int, thread: int, start_us: float, duration_us: float) -> dict[str, Any]:
    return {"ph": "X", "name": name, "pid": process, "tid": thread, "ts": start_us, "dur": duration_us}


def write_trace(
    file: TextIO, device_name: str, on_device: Sequence[DeviceActivity], on_host: Sequence[HostActivity]
) -> None:
    """In the Trace Event format, which Perfetto reads."""

    def span(name: str, activity: DeviceActivity | HostActivity, process: int, thread: int) -> dict[str, Any]:
        return span_event(name, process, thread, round(activity.start_us, 3), round(activity.duration_us, 3))

    events = [process_event(_HOST, "host"), process_event(_DEVICE, device_name)]
    events += (span(call.name, call, _HOST, call.thread) for call in on_host)
    for run in on_device:
        details = {name: text for name in ("operator", "problem", "settings", "origin") if (text := getattr(run, name))}
        events.append(span(run.kernel, run, _DEVICE, _DEVICE) | {"args": details})
    json.dump({"traceEvents": events}, file)


def write_csv(file: TextIO, on_device: Sequence[DeviceActivity]) -> None:
    """In pytorch_dlprim's columns, with times from the start of the first run."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(_CSV_HEADER)
    for run in on_device:
        start = run.start_us - on_device[0].start_us
        times = (f"{microseconds / 1000:.6f}" for microseconds in (start, start + run.duration_us, run.duration_us))
        writer.writerow((run.operator, run.kernel, *times))
