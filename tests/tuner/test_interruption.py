"""Tuners in processes of their own, which are killed, interrupted and run side by side."""

import contextlib
import os
import random
import signal
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import pytest

from clgen.config import config
from clgen.selection.keys import device_key, problem_key
from tests.tuner.faulty import Doubling
from tuning_db import Status

# No guard around the work: a child that imported this script again would tune again.
SCRIPT = """
import os, subprocess
from clgen.tuner import threads, tune
from tests.tuner.faulty import Doubling

def say(line):  # in one write, since several threads report
    os.write(1, (str(line) + os.linesep).encode())

class Announced(subprocess.Popen):
    def __init__(self, command, **options):
        super().__init__(command, **options)
        if "clgen.children.child" in command:
            say("child " + str(self.pid))

subprocess.Popen = Announced
threads.PROGRESS_SECONDS = 0.01
tune([({problem!r}, 1)], budget=200, workers=1, progress=lambda p: say(sum(p.reports[0].trials.values())))
"""


@pytest.fixture
def start(database):
    started = []

    def start(problem):
        process = subprocess.Popen(
            [sys.executable, "-c", SCRIPT.format(problem=problem)],
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            cwd=Path(__file__).parents[2],
            env=os.environ | config.environment(),
        )
        started.append(process)
        return process

    yield start
    for process in started:
        with process:
            process.kill()


def trials_reach(process, count):
    return next(int(line) for line in process.stdout if line[0].isdigit() and int(line) >= count)


def is_running(pid):
    """An orphan that nobody has reaped is still listed, as a zombie."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


def assert_whole(database):
    with contextlib.closing(sqlite3.connect(database.path)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGINT to send")
def test_stopping_at_random_moments_loses_nothing_and_the_next_run_goes_on(database, device, start):
    problem, generator = Doubling(("good", "fast"), size=256, tags=40), random.Random(0)
    keys = device_key(device.info), problem_key(problem)
    before = []
    for stop in (signal.SIGKILL, signal.SIGINT, signal.SIGKILL):
        process = start(problem)
        finished = trials_reach(process, generator.randint(1, 6))
        time.sleep(generator.uniform(0, 0.01))
        process.send_signal(stop)
        process.communicate()
        assert_whole(database)
        now = database.measurements(*keys)
        assert now[: len(before)] == before
        assert len(now) >= len(before) + finished
        before = now

    process = start(problem)
    process.communicate()
    assert process.returncode == 0
    trials = database.measurements(*keys)
    assert {trial.status for trial in trials} <= {Status.ok, Status.slow}
    others = [tuple(trial.settings.values()) for trial in trials if trial.settings != problem.default(device.info)]
    assert len(others) == len(set(others)) == 79
    assert database.winner(*keys)


def test_four_tuners_at_once_keep_every_result(database, device, start):
    problems = [Doubling(("good", "fast"), size=size, tags=5) for size in (256, 256, 288, 320)]
    processes = [start(problem) for problem in problems]
    finished = [int(process.communicate()[0].split()[-1]) for process in processes]

    assert [process.returncode for process in processes] == [0] * 4
    assert_whole(database)
    key = device_key(device.info)
    assert sum(len(database.measurements(key, problem_key(problem))) for problem in set(problems)) == sum(finished)
    assert finished[2:] == [10, 10]
    assert len(database.winners(key)) == 3


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_child_in_a_hung_kernel_dies_with_its_parent(database, start, tmp_path):
    marker = tmp_path / "about to hang"
    process = start(Doubling(("good", "hang"), marker=str(marker)))
    child = int(next(line for line in process.stdout if line.startswith("child")).split()[1])
    try:
        next(line for line in process.stdout if marker.exists())
        time.sleep(1.5)
        assert is_running(child)
        process.kill()
        for _ in range(300):
            if not is_running(child):
                break
            time.sleep(0.1)
        assert not is_running(child)
    finally:
        if is_running(child):
            os.kill(child, signal.SIGKILL)
