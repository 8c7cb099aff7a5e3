"""Gives each runner a thread, watches them, and ends them together."""

import atexit
import math
import threading
import time
from collections.abc import Callable, Sequence

from clgen.children.process import Stopped
from clgen.errors import ClgenError
from clgen.tuner.runner import Runner

PROGRESS_SECONDS = 0.25
_SECONDS_TO_END = 5


def run_on_threads(
    runners: Sequence[Runner],
    work: Callable[[Runner], None],
    progress: Callable[[], None] = lambda: None,
    *,
    deadline: float = math.inf,
    on_stop: Callable[[], None] = lambda: None,
    end: float = math.inf,
) -> None:
    """Calls `work` with each runner whose child starts, and `progress` on this thread a few times a second.

    At the `deadline`, an error or Ctrl-C, `on_stop` is called and the children are killed. Their threads then have
    until `end`. Both are times of the monotonic clock.
    """
    refusals: list[ClgenError] = []
    errors: list[Exception] = []

    def serve(runner: Runner) -> None:
        try:
            try:
                runner.start()
            except ClgenError as error:  # a device may admit only so many processes
                refusals.append(error)
            else:
                work(runner)
        except Stopped:
            pass
        except Exception as error:
            errors.append(error)
        finally:
            runner.close()

    threads = [threading.Thread(target=serve, args=(runner,), daemon=True) for runner in runners]
    try:
        for thread in threads:
            thread.start()
        while not errors and (left := deadline - time.monotonic()) > 0:
            if not (busy := next((thread for thread in threads if thread.is_alive()), None)):
                break
            progress()
            busy.join(min(left, PROGRESS_SECONDS))
    finally:
        on_stop()
        for runner in runners:
            runner.child.stop()
        end = min(end, time.monotonic() + _SECONDS_TO_END)
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join(max(end - time.monotonic(), 0.01))
        # A process can hang for good if it ends while a thread is in numpy's OpenBLAS.
        for thread in filter(threading.Thread.is_alive, threads):
            atexit.register(thread.join, _SECONDS_TO_END)
    if errors:
        raise errors[0]
    if len(refusals) == len(runners):
        device = runners[0].device
        raise ClgenError(
            f"{device.name} ({device.platform} {device.driver}) could not be opened in a child process: {refusals[0]}"
        )
