"""Kernel objects of their own for calls that keep coming with the same addresses, as those of a training step do.

Layers of one shape share an executable, and would otherwise take turns at setting its arguments. That costs Python a
loop, and the driver more work at the next enqueue. Nothing depends on this but speed: a step still checks its binding.
"""

from collections.abc import Hashable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from clgen.runtime.binding import Step

SIGHTINGS = 8  # by then, setting arguments has cost about as much as a new kernel object does
CAPACITY = 16384  # calls


class Recurrence:
    def __init__(self) -> None:
        self.steps: dict[Hashable, tuple[Step, ...]] = {}  # by call
        self._sightings: dict[int, int] = {}  # by a call's hash, which keeps nothing alive

    def has_recurred(self, call: Hashable) -> bool:
        """Notes a call that would have to set arguments, and tells whether to give it steps of its own."""
        digest = hash(call)
        sightings = self._sightings.pop(digest, 0) + 1
        if sightings < SIGHTINGS:
            if len(self._sightings) >= CAPACITY:
                self._sightings.clear()
            self._sightings[digest] = sightings
        elif len(self.steps) >= CAPACITY:
            self.steps.clear()
        return sightings >= SIGHTINGS

    def forget(self) -> None:
        """For when a buffer is released, since a driver may keep it for as long as a kernel object names it."""
        self.steps.clear()
        self._sightings.clear()
