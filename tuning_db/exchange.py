"""Export and import of results as text."""

import os
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from . import text_format, updates
from .database import Database
from .errors import DatabaseError
from .files import replacing
from .queries import Queries
from .records import DeviceKey, Entry, MeasurementEntry


def export_results(
    database: Database, path: str | os.PathLike[str], *, device: DeviceKey | None = None, winners_only: bool = False
) -> int:
    """Write the results of one device or all as sorted JSON lines, and return the number of entries.

    The file is replaced whole or not at all. Raises `DatabaseError`, also when the database cannot be read.
    """
    _refuse_own_files(database, path)
    storage = database._storage
    try:
        with replacing(path) as file, storage.snapshot() as connection:
            entries: Iterable[Entry] = ()
            if connection is not None:
                entries = _entries(Queries(connection.execute, storage.warn), device, winners_only)
            return _write(file, entries)
    except OSError as error:
        raise DatabaseError(f"Cannot write {os.fspath(path)} ({error.strerror}). Choose another path.") from error


def import_results(database: Database, path: str | os.PathLike[str]) -> int:
    """Merge an exported file, all or nothing, and return the number of entries that were new.

    A stored winner gives way only to a faster one, and a stored roofline stays. Raises `FormatError` for a bad file
    and `DatabaseError` for a database that cannot be written.
    """
    _refuse_own_files(database, path)
    entries = text_format.read_entries(path)
    storage = database._storage
    with storage.transaction() as writer:
        return updates.merge(writer, Queries(writer.execute, storage.warn), entries)


def _refuse_own_files(database: Database, path: str | os.PathLike[str]) -> None:
    # Even reading them would do harm: closing a file drops all of this process's locks on it.
    if database.owns(path):
        raise DatabaseError(
            f"{os.fspath(path)} is the tuning database itself. Name a text file, such as results.jsonl."
        )


def _entries(stored: Queries, only: DeviceKey | None, winners_only: bool) -> Iterator[Entry]:
    for device in stored.devices() if only is None else [only]:
        if not winners_only and (roofline := stored.roofline(device)):
            yield roofline
        for problem in stored.problems(device):
            if winner := stored.winner(device, problem):
                yield winner
            if not winners_only:
                for measurement in stored.measurements(device, problem):
                    yield MeasurementEntry(device, problem, measurement)


def _write(file: BinaryIO, entries: Iterable[Entry]) -> int:
    size = lines = 0
    for line in text_format.format_lines(entries):
        size += file.write(f"{line}\n".encode())
        lines += 1
        if size > text_format.MAX_BYTES:
            raise DatabaseError(
                f"The export would pass {text_format.MAX_BYTES:,} bytes, the most that can be imported. "
                "Export winners only, or one device at a time."
            )
    return lines - 1
