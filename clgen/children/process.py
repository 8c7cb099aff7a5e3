"""The parent's end of a child process: calls with deadlines, and what became of a child that did not answer."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from typing import Any

from clgen.config import config
from clgen.errors import ClgenError
from tuning_db import Status

# The children fill the cores between them, and a library's idle threads spin, which spoils timings on a CPU.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1")
_SIGKILL = 9
_SECONDS_TO_END = 5


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def child_environment() -> dict[str, str]:
    """The variables with which another Python has this process's settings, and finds the same modules."""
    return {**os.environ, **config.environment(), "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}


def _kill(process: "subprocess.Popen[bytes]", seconds: float) -> None:
    process.kill()
    with contextlib.suppress(subprocess.TimeoutExpired):  # a driver may hold on to a killed process
        process.wait(seconds)


class Stopped(Exception):
    """The run is over. Whatever was under way is not to blame."""


class ChildLost(ClgenError):
    """The child is gone. `status` is None when something other than its work ended it."""

    def __init__(self, status: Status | None, message: str) -> None:
        super().__init__(message)
        self.status = status


class Child:
    """Serves an instance of the class `service`, as "module:name". One thread makes the calls; any may `stop`."""

    def __init__(self, service: str) -> None:
        self._service = service
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        self._is_stopped = False

    @property
    def is_running(self) -> bool:
        return self._process is not None

    def start(self) -> None:
        with self._lock:
            if self._is_stopped:
                raise Stopped
            self._log = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the process
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "clgen.children.child", self._service],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                env=child_environment() | _ONE_THREAD,
                # Out of reach of Ctrl-C, which would otherwise look like a candidate's crash.
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )

    def call(self, seconds: float, method: str, *arguments: object) -> Any:
        """The result of a method of the service. Raises what that raised, `ChildLost` or `Stopped`."""
        process = self._process
        assert process and process.stdin and process.stdout
        # Pickled twice, so that a class the child cannot import is an error in the call and not in the pipe.
        request = pickle.dumps(pickle.dumps((method, arguments)))
        is_late = threading.Event()

        def expire() -> None:
            is_late.set()
            process.kill()

        alarm = threading.Timer(seconds, expire)
        alarm.daemon = True
        alarm.start()
        try:
            process.stdin.write(request)
            process.stdin.flush()
            reply = pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            alarm.cancel()
            raise self._loss(process, seconds if is_late.is_set() else None) from None
        alarm.cancel()
        if isinstance(reply, ClgenError):
            raise reply
        return reply

    def close(self) -> None:
        """Ends the process. `start` makes another."""
        process, self._process = self._process, None
        if process is not None:
            _kill(process, _SECONDS_TO_END)
            for stream in (process.stdin, process.stdout, self._log):
                with contextlib.suppress(OSError):
                    assert stream is not None
                    stream.close()

    def stop(self, waits: bool = False) -> None:
        """Kills the process, for good."""
        with self._lock:
            self._is_stopped = True
            if process := self._process:
                _kill(process, _SECONDS_TO_END if waits else 0)

    def _loss(self, process: "subprocess.Popen[bytes]", overdue: float | None) -> Exception:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(2)
        code = process.returncode
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - 400, 0))
        last_words = self._log.read().decode(errors="replace").strip().splitlines()[-1:]
        self.close()
        if self._is_stopped:
            return Stopped()
        if overdue is not None:
            return ChildLost(Status.hang, f"no answer within {overdue:.3g} s")
        if code == -_SIGKILL:
            return ChildLost(None, "the process was killed from outside, perhaps for lack of memory")
        cause = signal.strsignal(-code) if code and code < 0 else f"exit status {code}"
        return ChildLost(Status.crash, ": ".join([f"the process died ({cause})", *last_words]))
