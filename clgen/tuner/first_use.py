"""Tunes a heavy problem when a program first meets it."""

import threading
import warnings
from pathlib import Path

from clgen.errors import ClgenError
from clgen.kernels.contract import Problem
from clgen.runtime import Device
from clgen.selection import engine
from clgen.selection.cost import cost
from clgen.selection.keys import device_key, problem_key
from clgen.tuner.session import tune
from clgen.tuner.sharing import worker_count
from tuning_db import DatabaseError, DatabaseWarning

SECONDS = 15.0  # for each problem
# By `cost`. Lighter problems take about as long as a launch does, whatever their settings.
HEAVY_ON_CPU = 2**21
HEAVY_ON_GPU = 2**25
MOST_WORKERS = 8  # each holds a context and a copy of the operands, beside the program's own memory

_lock = threading.Lock()
_searched: set[tuple[Path, int, Problem]] = set()
_unwritable: set[Path] = set()


def tune_if_new(device: Device, problem: Problem, seconds: float = SECONDS) -> None:
    """Waits for one search, unless the problem is light or has a winner. A failure is only a warning."""
    info, database = device.info, engine.database()
    if cost(problem) < (HEAVY_ON_CPU if info.is_cpu else HEAVY_ON_GPU):
        return
    with _lock:  # two searches at once would spoil each other's timings
        search = database.path, info.index, problem
        if database.path in _unwritable or search in _searched:
            return
        if database.winner(device_key(info), problem_key(problem)):
            return
        _searched.add(search)
        device.queue.finish()  # and so would the program's own kernels
        try:
            [report] = tune([(problem, 1)], info.index, seconds, workers=min(worker_count(info), MOST_WORKERS))
            fault = report.error or ("" if report.winner else f"{seconds:g} s were too short to time it")
        except DatabaseError as error:
            _unwritable.add(database.path)
            if not database.has_warned:
                warnings.warn(f"{error} Nothing is tuned on first use.", DatabaseWarning, stacklevel=2)
            return
        except (ClgenError, OSError) as error:
            fault = str(error)
    if fault:
        warnings.warn(f"{problem.family} {problem.describe()} was not tuned: {fault}", RuntimeWarning, stacklevel=2)
