"""Unused buffers of one size, and the leases under which they are in use.

Every operator takes from a shelf, and a lease can end in any thread, even in the middle of the pool's own code. So
nothing here locks: Python switches threads neither inside `heapq` on integers nor inside `+=` on an integer attribute.
"""

from dataclasses import dataclass
from heapq import heappop, heappush
from typing import NoReturn


@dataclass(slots=True)
class Usage:
    """What the shelves of one pool share."""

    allocated: int = 0  # bytes
    peak: int = 0
    created: int = 0  # buffers so far, which serves as a clock


class Shelf:
    __slots__ = ("addresses", "last_used", "offered", "size", "usage")

    def __init__(self, size: int, usage: Usage) -> None:
        self.size, self.usage = size, usage
        self.addresses: list[int] = []  # a heap
        self.offered = self.addresses  # but empty in a forked child
        self.last_used = 0  # when a buffer last came back

    def take(self) -> "Allocation | None":
        """The unused buffer with the lowest address, so that every turn of a program's loop gets the same ones."""
        if not self.offered:
            return None
        try:
            address = heappop(self.offered)
        except IndexError:  # another thread was faster
            return None
        usage = self.usage
        usage.allocated += self.size
        if usage.allocated > usage.peak:
            usage.peak = usage.allocated
        return Allocation(address, self.size, self)


class Allocation:
    """Owns `nbytes` of device memory at `address`, until the last reference to it dies."""

    __slots__ = ("__weakref__", "_shelf", "address", "nbytes")

    def __init__(self, address: int, nbytes: int, shelf: Shelf) -> None:
        self.address = address
        self.nbytes = nbytes
        self._shelf = shelf

    def __del__(self) -> None:
        shelf = self._shelf
        shelf.usage.allocated -= shelf.size
        shelf.last_used = shelf.usage.created
        heappush(shelf.addresses, self.address)

    def __reduce__(self) -> NoReturn:
        raise TypeError("An Allocation cannot be copied or pickled: its memory would be freed twice")

    def __repr__(self) -> str:
        return f"Allocation(address={self.address:#x}, nbytes={self.nbytes})"
