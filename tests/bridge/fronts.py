"""Tests that run in a child with a front of their choice, whichever the suite has.

Importing torch takes seconds, so a file has one child for each front, which runs its tests in their order.
"threaded" is the native front with the queue's thread, which otherwise only a GPU gets.
"""

import atexit
import faulthandler
import functools
import importlib
import os
import pickle
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path
from typing import NamedTuple

import pytest
import torch  # noqa: F401 - its exit handlers, which take away every Python kernel, must run after ours

NATIVE = ("native", "threaded")
ALL = ("python", *NATIVE)
HUNG_AFTER_SECONDS = 240


class Run(NamedTuple):
    outcomes: dict  # by name: a result, and a traceback or None
    returncode: int
    stderr: str


class Children:
    """A test file has one, named `children`."""

    def __init__(self, module):
        self.module, self.functions, self._runs = module, [], {}

    def run(self, *fronts, at_exit=False):
        """Has the children call a function with their front's name, for `result`."""

        def register(function):
            self.functions.append((function, fronts, at_exit))
            return function

        return register

    def test(self, *fronts, at_exit=False):
        """Like `run`, and makes of the function a test for each front, which passes unless it has raised."""

        def decorate(function):
            @pytest.mark.parametrize("front", fronts)
            @functools.wraps(self.run(*fronts, at_exit=at_exit)(function))
            def report(front):
                self.result(front, function)

            return report

        return decorate

    def result(self, front, function):
        run = self.finished(front)
        ended_early = None, f"The child ended before this was done, with status {run.returncode}:\n{run.stderr}"
        result, failure = run.outcomes.get(function.__name__, ended_early)
        if failure:
            pytest.fail(failure, pytrace=False)
        return result

    def finished(self, front):
        if front not in self._runs:
            self._runs[front] = _start(self.module, front)
        if "no C++ compiler was found" in self._runs[front].stderr:
            pytest.skip("the native front needs a C++ compiler")
        return self._runs[front]


def _start(module, front):
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            [sys.executable, "-c", f"import {__name__}; {__name__}.serve{module, front, folder!r}"],
            env=os.environ | {"CLGEN_NATIVE": "0" if front == "python" else "1", "OMP_NUM_THREADS": "1"},
            cwd=Path(__file__).parents[2],
            capture_output=True,
            text=True,
            timeout=3 * HUNG_AFTER_SECONDS,
        )
        outcomes = {path.name: pickle.loads(path.read_bytes()) for path in Path(folder).iterdir()}
    return Run(outcomes, done.returncode, done.stderr)


def serve(module, front, folder):
    """The child. Each outcome is written at once, since the next function may crash."""

    def call_all(is_exiting):
        for function, fronts, at_exit in sys.modules[module].children.functions:
            if front in fronts and at_exit == is_exiting:
                faulthandler.dump_traceback_later(HUNG_AFTER_SECONDS, exit=True)
                try:
                    outcome = function(front), None
                except (Exception, pytest.fail.Exception):
                    outcome = None, traceback.format_exc()
                Path(folder, function.__name__).write_bytes(pickle.dumps(outcome))

    faulthandler.enable()
    atexit.register(call_all, is_exiting=True)  # before clgen's own handlers, so it runs after them
    from torch_bridge.native import library, runtime

    assert bool(library.front) == (front in NATIVE)
    asked = []
    runtime.has_thread = lambda info: asked.append(info) or front == "threaded"
    importlib.import_module(module)
    call_all(is_exiting=False)
    assert asked or front == "python", "the device has not asked has_thread"
