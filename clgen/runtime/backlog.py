"""Launches that wait on the host because one of them has kernels that are still being built."""

import threading
from collections import deque
from collections.abc import Callable

MOST_HELD = 4096  # a program that never waits for a result must still get its work done


class Backlog:
    """While it holds anything, every later launch joins it, and whatever else needs the queue settles it first.

    So the device sees the same commands in the same order, and memory can be freed and reused as usual.
    """

    def __init__(self) -> None:
        self.lock = threading.RLock()  # the memory pool's too, since each calls the other
        self.held: deque[Callable[[], object]] = deque()

    def hold(self, launch: Callable[[], object]) -> None:
        with self.lock:
            self.held.append(launch)
            if len(self.held) > MOST_HELD:
                self.settle()

    def settle(self) -> None:
        """Enqueues what is held. An error is raised once; the launches after it stay held."""
        if not self.held:
            return
        with self.lock:
            while self.held:
                try:
                    self.held[0]()
                except Exception:  # after Ctrl-C, which mostly comes while a build is awaited, the launch stays
                    self.held.popleft()
                    raise
                self.held.popleft()  # only now, or another thread's launch could overtake it
