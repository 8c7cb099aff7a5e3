"""Counts the problems that a program runs, and adds them to a workload file."""

import atexit
import contextlib
import multiprocessing.util
import os
import tempfile
import threading
import time
import warnings
from collections import Counter
from pathlib import Path

from clgen.errors import ClgenError
from clgen.kernels.contract import Problem
from clgen.tuner.workload_file import add_to_workload, check_recordable
from tuning_db import FormatError

SAVING_SECONDS = 3.0  # what a process that is killed may lose


class Recording:
    """Add to `calls`. They are written every few seconds, by `close`, and when the process ends."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.calls: Counter[Problem] = Counter()
        self._process = os.getpid()
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._saved: Counter[Problem] = Counter()
        self._refusals: dict[Problem, str] = {}
        try:
            add_to_workload(path, {})  # a path that will not do is refused now, not after hours of training
        except (FormatError, OSError) as error:
            raise ClgenError(f"Cannot record to {path}: {error}") from None
        atexit.register(self.close)
        # A forked child of multiprocessing ends without running atexit's functions.
        self._finalizer = multiprocessing.util.Finalize(None, self._save, exitpriority=0)
        threading.Thread(target=self._keep_saving, daemon=True, name="clgen recorder").start()

    def close(self) -> None:
        self._save()
        self._finalizer.cancel()
        atexit.unregister(self.close)

    def _keep_saving(self) -> None:
        seconds = 0.0
        while not self._closed.wait(max(SAVING_SECONDS, 20 * seconds)):  # a large file must not slow the program
            began = time.thread_time()
            with self._lock, contextlib.suppress(FormatError, OSError):  # the last attempt reports a fault
                self._add_to(self.path)
            seconds = time.thread_time() - began

    def _save(self) -> None:
        if os.getpid() != self._process:
            return
        self._closed.set()
        remarks = []
        with self._lock:
            try:
                self._add_to(self.path)
            except (FormatError, OSError) as error:
                self._add_to(spare := Path(tempfile.mkdtemp(prefix="clgen-")) / self.path.name)
                remarks.append(f"Cannot record to {self.path}: {error}. This run's calls are in {spare}")
            if refusals := list(self._refusals.values()):
                remarks.insert(0, f"{len(refusals)} problems are left out of {self.path} ({refusals[0]})")
            self.calls.clear()
            self._saved.clear()
            self._refusals.clear()
        for remark in remarks:
            warnings.warn(remark, RuntimeWarning, stacklevel=1)

    def _add_to(self, path: Path) -> None:
        """The program's file gets what is new. A spare one gets everything, since the first may be spoilt."""
        calls = Counter(dict(self.calls))
        for problem in calls.keys() - self._saved.keys() - self._refusals.keys():
            try:
                check_recordable(problem)
            except ClgenError as error:
                self._refusals[problem] = f"{type(problem).__name__}: {error}"
        for problem in self._refusals:
            del calls[problem]
        if new := calls - self._saved if path == self.path else calls:
            add_to_workload(path, new)
        self._saved = calls
