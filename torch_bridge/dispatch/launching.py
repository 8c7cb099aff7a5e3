"""The one place where problems become launches, and the caches that keep them."""

import contextlib
import functools
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

from clgen.config import config
from clgen.kernels.contract import Problem
from clgen.selection import engine
from clgen.selection.preparer import Preparer
from clgen.tuner import first_use
from clgen.tuner.recording import Recording
from torch_bridge.device import state

Launch = Callable[[Sequence[int], Sequence[Any]], None]


class Diversion(Protocol):
    """Stands in for the device in one thread, so that the compiler can collect what operators would do."""

    programs: dict[Hashable, Any]

    def notice(self, tensors: Sequence[Any]) -> None: ...

    def prepare(self, problem: Problem) -> Launch: ...

    def factory(self, shape: Sequence[int], strides: Sequence[int], dtype: Any) -> Callable[[], Any]: ...


diversions: dict[int, Diversion] = {}  # by thread
generation = 0  # how often plans have been cleared

# Each entry holds kernel objects, and a program whose shapes never repeat must not grow without end.
CACHE_SIZE = 16384

programs: dict[Hashable, Any] = {}
shortcuts: dict[Hashable, Any] = {}
_launches: dict[Hashable, Launch] = {}
_lock = threading.Lock()
_recordings: dict[Path, Recording] = {}  # for `config.record`
# One entry for each open block, the innermost last.
_counters: dict[object, Counter[Problem]] = {}
_budgets: dict[object, float] = {}


def current_diversion() -> Diversion | None:
    return diversions.get(threading.get_ident())


def prepare(problem: Problem) -> Launch:
    """What runs `problem`, given its addresses and scalars."""
    launch = _launches.get(problem)
    if launch is None:
        device = state.device()
        if seconds := [first_use.SECONDS if config.tune else 0, *_budgets.values()][-1]:
            first_use.tune_if_new(device, problem, seconds)
        counters = _open_counters()
        launch = engine.prepare(device, problem) if counters or seconds else _preparer().prepare(problem)
        for counts in counters:
            launch = _counting(launch, problem, counts)
        remember(_launches, problem, launch)
    return launch


@functools.cache
def _preparer() -> Preparer:
    return Preparer(state.device())


def remember(cache: dict[Hashable, Any], key: Hashable, value: Any) -> None:
    """Stores an entry. A full cache loses its older half, so that a hit needs no bookkeeping."""
    if len(cache) >= CACHE_SIZE:
        for old in list(cache)[: CACHE_SIZE // 2]:
            cache.pop(old, None)
    cache[key] = value


def clear_plans() -> None:
    """Makes every operator plan again, and so pick up newly tuned settings."""
    global generation
    generation += 1
    _launches.clear()
    programs.clear()
    shortcuts.clear()
    if state.is_open():
        state.device().memory.recurrence.forget()


def counting(counts: Counter[Problem]) -> contextlib.AbstractContextManager[None]:
    """Counts every problem that is launched within the block."""
    return _planning_with(_counters, counts)


def tuning(seconds: float) -> contextlib.AbstractContextManager[None]:
    """Within the block, a new heavy problem is tuned for so long. Zero overrides `config.tune`."""
    return _planning_with(_budgets, seconds)


@contextlib.contextmanager
def _planning_with(blocks: dict[object, Any], value: Any) -> Iterator[None]:
    block = object()
    blocks[block] = value
    clear_plans()
    try:
        yield
    finally:
        del blocks[block]
        clear_plans()


def _open_counters() -> list[Counter[Problem]]:
    counters = list(_counters.values())
    if path := config.record:
        with _lock:
            if path not in _recordings:
                _recordings[path] = Recording(path)
        counters.append(_recordings[path].calls)
    return counters


def _counting(launch: Launch, problem: Problem, counts: Counter[Problem]) -> Launch:
    def counted(addresses: Sequence[int], scalars: Sequence[Any]) -> None:
        counts[problem] += 1
        launch(addresses, scalars)

    counted.plan = launch.plan  # type: ignore[attr-defined]
    return counted
