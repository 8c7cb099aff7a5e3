"""`clgen tune -- COMMAND`, on programs that count problems as the bridge does."""

import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from clgen.config import config
from clgen.tuner import read_workload, recorded_command
from tests.cli.test_commands import run

PROGRAM = """
import os, signal, sys, time
from clgen.config import config
from clgen.ir.dtypes import float32
from clgen.kernels import family
from clgen.tuner import recording

recording.SAVING_SECONDS = 0.05
recording.Recording(config.record).calls[next(iter(family("broadcast").examples(float32).values()))] += 7
print("from the program", os.getpid(), *sys.argv[1:], flush=True)
"""


@pytest.fixture
def program(tmp_path, database):
    def write(ending=""):
        (path := tmp_path / "train me.py").write_text(PROGRAM + ending)
        return str(path)

    return write


def clgen(*arguments, start=("-m", "clgen")):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command, environment = [sys.executable, *start, *arguments], os.environ | config.environment()
    return subprocess.Popen(command, env=environment, start_new_session=True, **pipes)


def test_a_command_is_recorded_and_tuned(program):
    process = clgen("tune", "--budget", "12", "--json", "--", "python", program("sys.exit(3)"), "--budget", "a b")
    output, messages = process.communicate()
    [row] = json.loads(output)
    assert (process.returncode, row["family"], row["calls"]) == (0, "broadcast", 7)
    assert "--budget a b" in messages
    assert "ended with status 3" in messages
    assert messages.splitlines()[-1].startswith("Estimated time saved")
    [kept] = (config.database_path.parent / "workloads").glob("*.jsonl")
    assert str(kept) in messages


def test_ctrl_c_ends_the_program_and_not_the_tuning(program, tmp_path):
    process = clgen("tune", "--budget", "0.1", "--workload", str(tmp_path / "own.jsonl"), program("time.sleep(600)"))
    assert process.stdout.readline().startswith("from the program")
    os.killpg(process.pid, signal.SIGINT)
    assert "Tuning 1 problems" in process.communicate()[1]
    assert process.returncode == 0
    assert [calls for _, calls in read_workload(tmp_path / "own.jsonl")] == [7]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_the_children_of_a_shell_script_end_with_it(number, program, tmp_path, monkeypatch):
    """A shell's background jobs ignore Ctrl-C, and outlive it."""
    monkeypatch.chdir(tmp_path)
    late = PROGRAM.replace("print(", "time.sleep(1); print(") + "time.sleep(600)"
    (tmp_path / "serve.py").write_text(late)
    (tmp_path / "go.sh").write_text(f"#!/bin/sh\n'{sys.executable}' serve.py &\nwait\n")
    (tmp_path / "go.sh").chmod(0o755)
    quick = "import runpy, clgen.tuner.recorded_command as it; it.GRACE_SECONDS = 0.3; "
    quick += "runpy.run_module('clgen', run_name='__main__')"
    process = clgen("tune", "--budget", "0.1", "go.sh", start=["-c", quick])
    server = psutil.Process(int(process.stdout.readline().split()[-1]))
    (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
    process.communicate(timeout=60)  # the server shares the pipes
    assert not server.is_running() or server.status() == psutil.STATUS_ZOMBIE


def test_a_descendant_that_ignores_signals_is_killed_and_its_calls_are_kept(program, tmp_path, monkeypatch):
    path, ready = tmp_path / "own.jsonl", tmp_path / "ready"
    deaf = f"""
for number in (signal.SIGINT, signal.SIGTERM): signal.signal(number, signal.SIG_IGN)
while not config.record.exists() or "calls" not in config.record.read_text(): time.sleep(0.05)
with open({str(ready)!r}, "w") as file: file.write(str(os.getpid()))
time.sleep(600)
"""

    def wait(process, seconds=None, original=subprocess.Popen.wait):
        while seconds and not (ready.exists() and ready.read_text()):
            time.sleep(0.05)
        return original(process, seconds)

    monkeypatch.setattr(subprocess.Popen, "wait", wait)
    monkeypatch.setattr(recorded_command, "GRACE_SECONDS", 0.3)
    launcher = [sys.executable, "-c", "import subprocess, sys; subprocess.call(sys.argv[1:])", sys.executable]
    assert recorded_command.record_command([*launcher, program(deaf)], path, 0.1) is None
    assert [calls for _, calls in read_workload(path)] == [7]
    pid = int(ready.read_text())
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["--", "python", "-c", "pass"], 1, "ran nothing on the ocl device"),
        (["--", "python", "-c", "raise SystemExit(4)"], 1, "ended with status 4"),
        (["--", "no such program"], 2, "neither a script nor a command"),
        (["--kernels", "wavelet", "--", "no such program"], 1, "unknown kernel family"),
        (["--stop-after", "5"], 2, "needs a command"),
        (["--stop-after", "nan", "--", "python"], 2, "--stop-after"),
    ],
)
def test_errors_are_plain(arguments, status, cause, database):
    assert cause in run("tune", *arguments, status=status).stderr


@pytest.mark.parametrize("existed", [False, True])
def test_a_program_that_ran_nothing_leaves_no_new_recording(existed, tmp_path, database):
    path = tmp_path / "empty.jsonl"
    if existed:
        path.write_text('{"format": "clgen-workload", "version": 1}\n')
    assert "ran nothing" in run("tune", "--workload", str(path), "--", "python", "-c", "pass", status=1).stderr
    assert path.exists() == existed
