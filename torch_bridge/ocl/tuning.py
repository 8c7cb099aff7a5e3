"""Tuning and recording for a part of a program. Both cover all threads."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path

from clgen.tuner import first_use
from clgen.tuner.recording import Recording
from torch_bridge.dispatch import cache
from torch_bridge.dispatch.counting import counting


@contextlib.contextmanager
def autotune(enabled: bool = True, *, budget: float = first_use.SECONDS) -> Iterator[None]:
    """Within the block, each heavy problem with no stored winner is first tuned, for up to `budget` seconds."""
    if not 0 < budget < math.inf:
        raise ValueError(f"budget must be a number of seconds above zero, not {budget}")
    with cache.tuning(budget if enabled else 0):
        yield


@contextlib.contextmanager
def record_workload(path: str | os.PathLike[str]) -> Iterator[None]:
    """Adds the problems that run within the block to a file, for `clgen tune --workload`."""
    recording = Recording(Path(path).expanduser().absolute())
    with contextlib.closing(recording), counting(recording.calls):
        yield
