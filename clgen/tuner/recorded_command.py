"""Runs a user's command while its processes record their problems."""

import contextlib
import math
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psutil

GRACE_SECONDS = 10.0  # to end after an interrupt, and again after a request to terminate
WATCH_SECONDS = 0.25


def record_command(command: Sequence[str], path: Path, seconds: float | None, stdout: Any = None) -> int | None:
    """Its exit status, or None if it was stopped by Ctrl-C or after `seconds`."""
    deadline = time.monotonic() + (seconds or math.inf)
    with subprocess.Popen(command, env=os.environ | {"CLGEN_RECORD": str(path)}, stdout=stdout) as process:
        family = [psutil.Process(process.pid)]
        previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        try:
            while (left := deadline - time.monotonic()) > 0:
                # A launcher that has died no longer leads to its children, so they are noted as they come.
                family = _with_descendants(family)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    return process.wait(min(left, WATCH_SECONDS))
            _stop(family, is_interrupted=False)
        except KeyboardInterrupt:
            _stop(family, is_interrupted=True)  # the terminal has told the program too
        except SystemExit:
            _stop(family, is_interrupted=False)
            raise
        finally:
            signal.signal(signal.SIGTERM, previous)
    return None


def _with_descendants(processes: Sequence[psutil.Process]) -> list[psutil.Process]:
    found: dict[psutil.Process, None] = {}
    for process in processes:
        if process not in found:
            with contextlib.suppress(psutil.Error):
                found |= dict.fromkeys([process, *process.children(recursive=True)])
    return list(found)


def _stop(alive: list[psutil.Process], is_interrupted: bool) -> None:
    """As gently as they allow. Another Ctrl-C cuts a wait short."""

    def interrupt(process: psutil.Process) -> None:
        if not is_interrupted and os.name == "posix":  # Windows can only interrupt a whole console
            process.send_signal(signal.SIGINT)

    for ask in (interrupt, psutil.Process.terminate, psutil.Process.kill):
        alive = _with_descendants(alive)
        for process in alive:
            with contextlib.suppress(psutil.Error):
                ask(process)
        with contextlib.suppress(KeyboardInterrupt):
            alive = psutil.wait_procs(alive, GRACE_SECONDS)[1]
