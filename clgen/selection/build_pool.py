"""Processes that build. Threads would not do: drivers build under one lock."""

import contextlib
import queue
import threading
from collections.abc import Iterable
from concurrent.futures import Future, wait

from clgen.children.process import Child, Stopped
from clgen.errors import ClgenError
from clgen.ir.plan import Source

IDLE_SECONDS = 3.0  # each process holds some of the device's memory, so it ends soon after the work does
SPARE_JOBS = 2  # starting a process takes as long as building so many kernels
_DEADLINE = 120.0


class BuildPool:
    """Only ever saves time: whatever a process fails at, or has not begun, the caller builds itself."""

    def __init__(self, device_index: int, size: int) -> None:
        self._device_index, self._size = device_index, size
        self._jobs: dict[Source, Future[None]] = {}
        self._waiting: queue.SimpleQueue[tuple[Source, Future[None]]] = queue.SimpleQueue()
        self._children: set[Child] = set()
        self._lock = threading.Lock()

    def submit(self, sources: Iterable[Source]) -> None:
        with self._lock:
            for source in sources:
                if source not in self._jobs:
                    self._jobs[source] = Future()
                    self._waiting.put((source, self._jobs[source]))
            wanted = min(sum(not job.done() for job in self._jobs.values()) - SPARE_JOBS, self._size)
            for _ in range(wanted - len(self._children)):
                self._children.add(child := Child("clgen.selection.build_service:Service"))
                threading.Thread(target=self._work, args=(child,), daemon=True, name="clgen builder").start()

    def claim(self, source: Source) -> None:
        """Waits for the source if a process has begun it, and otherwise keeps them from it."""
        with self._lock:
            job = self._jobs.pop(source, None)
        if job is not None and not job.cancel():
            wait([job])

    def dismiss(self) -> None:
        """Ends the processes, and so frees their memory."""
        with self._lock:
            children = list(self._children)
        for child in children:
            child.stop(waits=True)

    def _work(self, child: Child) -> None:
        try:
            child.start()
            child.call(_DEADLINE, "open", self._device_index)
            while child.is_running:
                source, job = self._waiting.get(timeout=IDLE_SECONDS)
                if job.set_running_or_notify_cancel():
                    try:
                        with contextlib.suppress(ClgenError):
                            child.call(_DEADLINE, "build", source)
                    finally:
                        job.set_result(None)
        except (ClgenError, OSError):
            self._size = 0  # what keeps one process from starting keeps all
        except (queue.Empty, Stopped):
            pass
        finally:
            child.close()
            with self._lock:
                self._children.remove(child)
