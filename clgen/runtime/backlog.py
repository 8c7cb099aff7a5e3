"""Launches that wait on the host because one of them has kernels that are still being built."""

import threading
from collections import deque
from collections.abc import Callable

from clgen.errors import ClgenError

MOST_HELD = 4096  # a program that never waits for a result must still get its work done

Action = Callable[[], object]


class Backlog:
    """While it holds anything, every later launch joins it, and whatever else needs the queue settles it first.

    So the device sees the same commands in the same order, and memory can be freed and reused as usual.
    """

    def __init__(self) -> None:
        self.lock = threading.RLock()  # the memory pool's too, since each calls the other
        self.held: deque[tuple[Action, Action]] = deque()
        self._is_settling = False

    def hold(self, launch: Action, build: Action = lambda: None) -> None:
        with self.lock:
            self.held.append((build, launch))
            if len(self.held) > MOST_HELD:
                self.settle()

    def settle(self) -> None:
        """Enqueues what is held. An error is raised once; the launches after it stay held."""
        if not self.held:
            return
        with self.lock:
            if self._is_settling:
                raise ClgenError("A finaliser or a signal handler cannot wait for the device while kernels are built")
            try:
                self._is_settling = True
                while self.held:
                    self._enqueue_first()
            finally:
                self._is_settling = False

    def _enqueue_first(self) -> None:
        build, launch = self.held[0]
        try:
            build()
        except Exception:  # after Ctrl-C the launch stays
            self.held.popleft()
            raise
        try:
            launch()
        finally:  # even after Ctrl-C, since it may be waiting for the device with its kernels enqueued
            self.held.popleft()  # only now, or another thread's launch could overtake it
