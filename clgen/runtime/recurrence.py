"""Kernel objects of their own for calls that keep coming with the same addresses, as those of a training step do.

Layers of one shape share an executable, and would otherwise take turns at setting its arguments. That costs Python a
loop, and the driver more work at the next enqueue. Nothing depends on this but speed: a step still checks its binding.
"""

from collections.abc import Hashable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from clgen.runtime.binding import Step

SIGHTINGS = 8  # by then, setting arguments has cost about as much as a new kernel object does
CAPACITY = 8192  # steps, which take about 5 KB each; further calls share their executable's


class Recurrence:
    def __init__(self) -> None:
        self.steps: dict[Hashable, tuple[Step, ...]] = {}  # by call
        self._sightings: dict[int, int] = {}  # by a call's hash, which keeps nothing alive
        self._step_count = 0

    def has_recurred(self, call: Hashable) -> bool:
        """Notes a call that would have to set arguments, and tells whether to give it steps of its own."""
        if len(self._sightings) >= 2 * CAPACITY:
            self._sightings.clear()
        digest = hash(call)
        sightings = self._sightings[digest] = self._sightings.get(digest, 0) + 1
        return sightings >= SIGHTINGS and self._step_count < CAPACITY

    def keep(self, call: Hashable, steps: tuple["Step", ...]) -> tuple["Step", ...]:
        self._step_count += len(steps) or 1
        self.steps[call] = steps
        return steps

    def forget(self) -> None:
        """For when plans are dropped, or a buffer is: a driver may keep one for as long as a kernel object names it."""
        self.steps.clear()
        self._sightings.clear()
        self._step_count = 0
