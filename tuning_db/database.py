"""The store as its users see it."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from . import updates
from .queries import Queries
from .records import DeviceKey, Measurement, ProblemKey, Roofline, RooflineEntry, Suggestion, Tally, Winner
from .snapshot import Snapshot
from .storage import Storage
from .validation import Settings


class Database:
    """The measurements and winners in one SQLite file, which threads and processes may share.

    Reading never creates the file and never raises: a damaged, foreign or newer file gives one `DatabaseWarning` and
    reads as empty; a read-only one warns once and is still read. Writing creates the file and its folder, commits
    before it returns, and raises `DatabaseError` when it cannot.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()
        self._storage = Storage(self.path)
        self._queries = Queries(self._storage.rows, self._storage.warn)
        self._cache: tuple[object, Snapshot] = (None, self.snapshot())

    @property
    def has_warned(self) -> bool:
        """Whether the one `DatabaseWarning` has been given."""
        return self._storage.has_warned

    def owns(self, path: str | os.PathLike[str]) -> bool:
        """Whether the path leads to the database, or to a file that SQLite keeps beside it."""
        own = os.path.realpath(self.path)
        if os.path.realpath(path) in (own, f"{own}-wal", f"{own}-shm"):
            return True
        return os.path.exists(path) and os.path.exists(own) and os.path.samefile(path, own)

    def lookup(self, device: DeviceKey, problem: ProblemKey) -> Iterator[Suggestion]:
        """Lazily yield settings to try, in the order of `Origin`: up to three of each origin, nearest first.

        `shipped_stale` gives up to six: three for the device's name, then three for its architecture.
        None comes twice, and none that was wrong, crashed or hung on this device and driver for any problem with this
        family, template hash, dtype and variant. The caller checks each against its space and the device's limits.
        """
        return self._current().lookup(device, problem)

    def is_unsafe(self, device: DeviceKey, problem: ProblemKey, settings: Settings) -> bool:
        """Whether `lookup` would leave these settings out, for being wrong, crashing or hanging."""
        return self._current().is_unsafe(device, problem, settings)

    def snapshot(self) -> Snapshot:
        """The same two look-ups, for a caller that makes many and need not see later changes."""
        return Snapshot(self._queries)

    def measurements(self, device: DeviceKey, problem: ProblemKey) -> list[Measurement]:
        """Every trial of exactly this problem and template hash, in the order measured. Settings may repeat."""
        return self._queries.measurements(device, problem)

    def tallies(self, device: DeviceKey) -> list[Tally]:
        """The device's trials, counted by problem and status. Far quicker than reading them."""
        return self._queries.tallies(device)

    def winner(self, device: DeviceKey, problem: ProblemKey) -> Winner | None:
        """The stored winner of exactly this problem and template hash. Only `lookup` leaves out unsafe settings."""
        return self._queries.winner(device, problem)

    def winners(self, device: DeviceKey | None = None) -> list[Winner]:
        """The stored winners of one device or all, stale ones too, sorted by device and problem."""
        return self._queries.winners(device)

    def devices(self) -> list[DeviceKey]:
        """The devices for which anything is stored, sorted."""
        return self._queries.devices()

    def problems(self, device: DeviceKey) -> list[ProblemKey]:
        """The device's problems, sorted, including stale ones and those with failures only."""
        return self._queries.problems(device)

    def roofline(self, device: DeviceKey) -> Roofline | None:
        """The device's stored peaks, if any."""
        entry = self._queries.roofline(device)
        return None if entry is None else Roofline(entry.flops_per_second, entry.bytes_per_second)

    def require_writable(self) -> None:
        """Create or upgrade the file now, or raise `DatabaseError`, before time is spent on measuring."""
        with self._storage.transaction():
            pass

    def record(self, device: DeviceKey, problem: ProblemKey, measurement: Measurement) -> None:
        """Append one trial."""
        with self._storage.transaction() as writer:
            updates.add_measurements(writer, device, problem, [measurement])

    def store_winner(self, winner: Winner) -> None:
        """Replace the problem's winner, whatever its time: only the caller has timed the two side by side."""
        with self._storage.transaction() as writer:
            updates.put_winner(writer, winner)

    def store_roofline(self, device: DeviceKey, flops_per_second: float, bytes_per_second: float) -> None:
        """Replace the device's peaks."""
        entry = RooflineEntry(device, flops_per_second, bytes_per_second)
        with self._storage.transaction() as writer:
            updates.put_roofline(writer, entry)

    def close(self) -> None:
        """Release the file. A later call opens it again."""
        self._storage.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return type(self), (self.path,)

    def _current(self) -> Snapshot:
        # No lock: the revision is read before the rows, so a race can only make a thread read them again.
        revision, cache = self._storage.revision(), self._cache
        if revision != cache[0]:
            cache = self._cache = revision, self.snapshot()
        return cache[1]
