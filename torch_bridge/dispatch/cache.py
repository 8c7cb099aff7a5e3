"""The one cache from a call's signature to its command list, and the blocks that change how commands are made."""

import contextlib
import functools
from collections.abc import Hashable, Iterator
from typing import Any

from clgen.config import config
from clgen.ir.cache import BoundedCache
from clgen.kernels.contract import Problem
from clgen.kernels.few_parameters import Homes
from clgen.runtime.commands import Command
from clgen.selection.preparer import Preparer
from clgen.tuner import first_use
from torch_bridge.device import state
from torch_bridge.dispatch.counting import record_to
from torch_bridge.native.library import front

# The native front holds a copy of some entries. It drops them all at each loss, and learns again those still in use.
replays: BoundedCache[Hashable, Any] = BoundedCache(
    8192, lambda replay: getattr(replay, "weight", 1), front.forget if front else lambda: None
)

_budgets: dict[object, float] = {}  # one for each open block, the innermost last


def command_for(problem: Problem, homes: Homes = ()) -> Command:
    """The problem's launches with the best known settings."""
    if config.record:
        record_to(config.record)
    if seconds := [first_use.SECONDS if config.tune else 0, *_budgets.values()][-1]:
        first_use.tune_if_new(state.device(), problem, seconds)
        _preparer().refresh()
    return _preparer().command(problem, homes)


@functools.cache
def _preparer() -> Preparer:
    return Preparer(state.device(), on_substitute=replays.clear)


def clear_plans() -> None:
    """Makes every operator plan again, and so pick up newly tuned settings."""
    if state.is_open():
        _preparer().refresh()
    replays.clear()


@contextlib.contextmanager
def tuning(seconds: float) -> Iterator[None]:
    """Within the block, a new heavy problem is tuned for so long. Zero overrides `config.tune`."""
    block = object()
    _budgets[block] = seconds
    clear_plans()
    try:
        yield
    finally:
        del _budgets[block]
        clear_plans()
