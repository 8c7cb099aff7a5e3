"""Counts the problems that are launched, for a workload."""

import contextlib
import threading
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from clgen.kernels.contract import Problem
from clgen.runtime.commands import Command
from clgen.tuner.recording import Recording
from torch_bridge.device import state

_lock = threading.Lock()
_recordings: dict[Path, contextlib.ExitStack] = {}


@contextlib.contextmanager
def counting(counts: Counter[Problem]) -> Iterator[None]:
    """Counts every problem that is launched within the block. Does not open the device."""

    def count(command: Command) -> None:
        if command.problem:
            counts[command.problem] += 1

    with contextlib.ExitStack() as block:
        block.enter_context(state.once_open(lambda device: block.enter_context(device.queue.observe(count))))
        yield


def record_to(path: Path) -> None:
    """Records until the process ends. Further calls for the same path do nothing."""
    if path in _recordings:
        return
    with _lock:
        if path not in _recordings:
            for_ever = contextlib.ExitStack()
            for_ever.enter_context(counting(Recording(path).calls))
            _recordings[path] = for_ever
