"""The SQLite file: opening it without harm, transactions, and what to say when it cannot be used."""

from __future__ import annotations

import os
import sqlite3
import threading
import time
import warnings
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

from . import schema
from .errors import DatabaseError, DatabaseWarning
from .schema import UnusableError

if TYPE_CHECKING:
    import sqlite_utils

LOCK_TIMEOUT_SECONDS = 60.0

# SQLite quotes a damaged schema in its message, which Python may then fail to decode.
_FAULTS = (sqlite3.Error, OSError, UnicodeDecodeError, UnusableError)
_READ_ONLY = "is read-only, so new results cannot be stored. Make it and its folder writable, or choose another path"


class Storage:
    """One lazily opened connection, shared by threads. Reading warns once; writing raises."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._writer: sqlite_utils.Database | None = None
        self._unreadable = False
        self.has_warned = False
        self._changes = 0
        _INSTANCES.add(self)

    def rows(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        """The rows of a query; none if the file is absent or unusable."""
        with self._lock:
            if self._unreadable:
                return []
            try:
                if self._connection is None:
                    self._connection = self._open_for_reading()
                    if self._connection is None:
                        return []
                    self._changes += 1
                    if not self._is_writable():
                        self.warn(f"{_READ_ONLY}. The results in it are still used")
                return self._connection.execute(sql, parameters).fetchall()
            except _FAULTS as error:
                self.close()
                self._unreadable = _code(error) != sqlite3.SQLITE_BUSY
                self.warn(f"{_explain(error)}. Going on without its results")
                return []

    def revision(self) -> object:
        """A value that differs after any commit, by this or another process."""
        with self._lock:
            return self.rows("PRAGMA data_version"), self._changes

    @contextmanager
    def snapshot(self) -> Iterator[sqlite3.Connection | None]:
        """A connection that sees one state throughout, or None if nothing is stored. Raises `DatabaseError`."""
        try:
            connection = self._open_for_reading()
        except _FAULTS as error:
            raise self._error(error) from error
        if connection is None:
            yield None
            return
        try:
            with closing(connection):
                connection.execute("BEGIN")
                yield connection
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise self._error(error) from error

    @contextmanager
    def transaction(self) -> Iterator[sqlite_utils.Database]:
        """Commit all of the block's writes or none. Raises `DatabaseError`."""
        with self._lock:
            try:
                if self._writer is None:
                    self.close()
                    self._writer = self._open_for_writing()
                    self._connection, self._unreadable = self._writer.conn, False
                with self._writer.conn:
                    # Taking the write lock first makes writers queue, where upgrading a read lock would fail.
                    self._writer.execute("BEGIN IMMEDIATE")
                    schema.migrate(self._writer)  # also notices an upgrade by a newer release since the last write
                    yield self._writer
            except BaseException as error:
                self.close()  # the rollback may have taken the tables with it
                if isinstance(error, _FAULTS):
                    raise self._error(error) from error
                raise
            finally:
                self._changes += 1

    def warn(self, fault: str) -> None:
        with self._lock:
            if not self.has_warned:
                self.has_warned = True
                warnings.warn(self._sentence(fault), DatabaseWarning, stacklevel=2)

    def close(self) -> None:
        with self._lock:
            if self._connection is not None:
                self._connection.close()
            self._connection = self._writer = None

    def _sentence(self, fault: str) -> str:
        return f"The tuning database {self.path} {fault}."

    def _error(self, error: Exception) -> DatabaseError:
        return DatabaseError(self._sentence(_explain(error)))

    def _is_writable(self) -> bool:
        return os.access(self.path, os.W_OK) and os.access(os.path.dirname(os.path.realpath(self.path)), os.W_OK)

    def _connect(self, options: str) -> sqlite3.Connection:
        return _connect(f"{uri_of(self.path)}?{options}")

    def _open_for_reading(self) -> sqlite3.Connection | None:
        if not self.path.exists():
            return None
        if not self.path.is_file():
            raise UnusableError("is not a file. Give the path of a file")
        if self.path.stat().st_size == 1:  # SQLite would take it for an empty database, and overwrite it
            raise sqlite3.DatabaseError("file is not a database")
        if os.path.exists(f"{os.path.realpath(self.path)}-wal"):
            options = "mode=ro"  # a writable connection would fold the log into a file that may not be ours
        elif self._is_writable():
            options = "mode=rw"  # only a writable connection removes its side files when it closes
        else:
            options = "mode=ro&immutable=1"  # the one way to read a WAL database without making side files
        with ExitStack() as cleanup:
            connection = cleanup.enter_context(closing(self._connect(options)))
            version = schema.version(connection)
            if version == 0:
                return None
            if version < len(schema.MIGRATIONS):
                return _migrated_copy(connection)
            cleanup.pop_all()
            return connection

    def _open_for_writing(self) -> sqlite_utils.Database:
        if (reader := self._open_for_reading()) is not None:
            with closing(reader):
                (verdict,) = reader.execute("PRAGMA quick_check(1)").fetchone()
            if verdict != "ok":
                raise sqlite3.DatabaseError(verdict.splitlines()[-1])
        if self.path.exists() and not self._is_writable():
            raise UnusableError(_READ_ONLY)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as cleanup:
            connection = cleanup.enter_context(closing(self._connect("mode=rwc")))
            _enable_write_ahead_log(connection)
            connection.execute("PRAGMA synchronous = NORMAL")  # a commit survives a kill without waiting for the disk
            writer = _wrap(connection)
            cleanup.pop_all()
            return writer

    def _forget_connection(self) -> None:
        # A forked child must neither use nor close its parent's connection.
        _INHERITED.append(self._connection)
        self._connection = self._writer = None
        self._lock = threading.RLock()


def uri_of(path: PurePath) -> str:
    """SQLite refuses a host, so the server of a UNC path becomes part of the path."""
    uri = path.as_uri()
    return uri if uri.startswith("file:///") else uri.replace("file://", "file:////", 1)


def _connect(uri: str) -> sqlite3.Connection:
    connection = sqlite3.connect(
        uri, uri=True, timeout=LOCK_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
    )
    # Bad text then fails the validation of its own row, not the whole query.
    connection.text_factory = lambda data: data.decode(errors="surrogateescape")
    return connection


def _wrap(connection: sqlite3.Connection) -> sqlite_utils.Database:
    import sqlite_utils  # it imports numpy and more, which look-ups have no use for

    return sqlite_utils.Database(connection, execute_plugins=False)


def _migrated_copy(connection: sqlite3.Connection) -> sqlite3.Connection:
    """An older file is read through a copy in memory, so that only writing upgrades it."""
    copy = _connect(":memory:")
    connection.backup(copy)
    schema.migrate(_wrap(copy))
    return copy


def _enable_write_ahead_log(connection: sqlite3.Connection) -> None:
    # SQLite does not wait for the lock that this needs, so processes that create the file together must retry.
    deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL").fetchall()
            return
        except sqlite3.OperationalError as error:
            if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.005)


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _explain(error: Exception) -> str:
    code = _code(error)
    if isinstance(error, UnusableError):
        return str(error)
    if code == sqlite3.SQLITE_READONLY:
        return _READ_ONLY
    if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL):
        return "is locked by another process. Let that finish, or close it, and try again"
    if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
        return f"met a disk error ({error}). Free some space, or choose a path on a local disk"
    if isinstance(error, OSError) or code in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM):
        return f"cannot be opened ({error}). Check its folder and permissions, or choose another path"
    return f"is damaged ({error}), and is kept as it is. Move it away to start afresh, or choose another path"


_INSTANCES: weakref.WeakSet[Storage] = weakref.WeakSet()
_INHERITED: list[sqlite3.Connection | None] = []


def _after_fork() -> None:
    for storage in _INSTANCES:
        storage._forget_connection()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
