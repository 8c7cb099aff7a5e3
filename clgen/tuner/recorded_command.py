"""Runs a user's command while its processes record their problems."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psutil

from clgen.tuner.workload_file import add_to_workload

GRACE_SECONDS = 10.0  # to end after an interrupt, and again after a request to terminate


def record_command(command: Sequence[str], path: Path, seconds: float | None, stdout: Any = None) -> int | None:
    """Its exit status, or None if it was stopped by Ctrl-C or after `seconds`."""
    add_to_workload(path, {})  # a path that will not do is refused before the program starts
    with subprocess.Popen(command, env=os.environ | {"CLGEN_RECORD": str(path)}, stdout=stdout) as process:
        try:
            return process.wait(seconds)
        except KeyboardInterrupt:
            _stop(process.pid, is_interrupted=True)  # the terminal has told the program too
        except subprocess.TimeoutExpired:
            _stop(process.pid, is_interrupted=False)
    return None


def _stop(pid: int, is_interrupted: bool) -> None:
    """With all its descendants, as gently as they allow. Another Ctrl-C cuts a wait short."""
    alive: list[psutil.Process] = []
    with contextlib.suppress(psutil.Error):
        alive.append(psutil.Process(pid))
        alive += alive[0].children(recursive=True)

    def interrupt(process: psutil.Process) -> None:
        if not is_interrupted and os.name == "posix":  # Windows can only interrupt a whole console
            process.send_signal(signal.SIGINT)

    for ask in (interrupt, psutil.Process.terminate, psutil.Process.kill):
        for process in alive:
            with contextlib.suppress(psutil.Error):
                ask(process)
        with contextlib.suppress(KeyboardInterrupt):
            alive = psutil.wait_procs(alive, GRACE_SECONDS)[1]
