"""Recording a torch program, tuning what it recorded, and tuning it on first use."""

import json
import os
import subprocess
import sys
import warnings

import pytest
import torch
from click.testing import CliRunner

import torch_bridge  # noqa: F401
from clgen.cli.group import clgen
from clgen.config import config
from clgen.kernels.broadcast import BroadcastProblem
from clgen.kernels.space import Grid, Space
from clgen.selection.keys import device_key, problem_key
from clgen.tuner import Report, first_use, read_workload, session
from clgen.tuner.strategies import Exhaustive
from torch_bridge.device import state
from tuning_db import DatabaseWarning, Winner

# No guard around the work: a child that imported the script again would print twice.
SCRIPT = """
import signal, sys, torch, torch_bridge
x = torch.ones({size}).to("ocl")
for _ in range(3):
    y = x * x
print(y.cpu().sum().item(), x.cpu().sum().item())
{ending}
"""


def python(tmp_path, size=4096, ending="", **variables):
    script = tmp_path / "train.py"
    script.write_text(SCRIPT.format(size=size, ending=ending))
    environment = os.environ | config.environment() | variables
    return subprocess.run([sys.executable, script], capture_output=True, text=True, env=environment, check=False)


def run(*arguments, status=0):
    result = CliRunner().invoke(clgen, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.fixture
def device():
    """The bridge's, which on the native front is not the one that earlier tests may have opened."""
    return state.device()


@pytest.fixture
def short_search(monkeypatch):
    """The real tuner with one child and one candidate beside the default, so that it ends by itself."""

    def one_candidate(space, seed):
        return Exhaustive(Space(Grid({knob: (value,) for knob, value in next(iter(space)).items()})))

    monkeypatch.setitem(session.tune.__kwdefaults__, "strategy", one_candidate)
    monkeypatch.setattr(session, "worker_count", lambda device: 1)
    monkeypatch.setattr(first_use, "MOST_WORKERS", 1)


@pytest.fixture
def all_heavy(monkeypatch):
    """From 1,000 elements on."""
    monkeypatch.setattr(first_use, "HEAVY_ON_CPU", 8000)
    monkeypatch.setattr(first_use, "HEAVY_ON_GPU", 8000)


@pytest.mark.parametrize(
    "ending", ["signal.raise_signal(signal.SIGINT)", pytest.param("1 / 0", marks=pytest.mark.sweep)]
)
def test_a_run_that_ends_badly_adds_to_the_file(ending, tmp_path):
    path, x = tmp_path / "model.jsonl", torch.ones(4096).to("ocl")
    x * x
    with torch.ocl.record_workload(path):
        x * x
    x * x
    [(problem, calls)] = read_workload(path)
    assert (type(problem), problem.shape, calls) == (BroadcastProblem, (4096,), 1)
    ended = python(tmp_path, ending=ending, CLGEN_RECORD=str(path))
    assert (ended.returncode != 0, ended.stdout) == (True, "4096.0 4096.0\n"), ended.stderr
    assert read_workload(path) == [(problem, 4)]


def test_a_recorded_program_is_tuned_and_runs_with_the_result(database, device, tmp_path, short_search):
    path, x, whole = tmp_path / "model.jsonl", torch.ones(4096).to("ocl"), torch.ones(4096, dtype=torch.int32).to("ocl")
    with pytest.raises(KeyError), torch.ocl.record_workload(path):
        _ = x * x, x * x, whole * whole
        raise KeyError

    refused = run("tune", "--workload", path, "--kernels", "gemm", status=1)
    assert "it has broadcast float32, broadcast int32" in refused.stderr
    tuned = run("tune", "--workload", path, "--dtype", "float32", "--json")
    [row] = json.loads(tuned.stdout)
    assert (row["family"], row["dtype"], row["calls"]) == ("broadcast", "float32", 2)
    assert f"Estimated time saved: {2 * (row['default_us'] - row['best_us']) / 1000:,.2f} ms" in tuned.stderr

    [timed] = json.loads(run("bench", "--workload", path, "--dtype", "float32", "--json").stdout)
    assert (timed["calls"], timed["origin"], timed["config"]) == (2, "exact", row["config"])
    assert run("bench", "--workload", path).stdout.splitlines()[-1].startswith("All calls take")

    with torch.ocl.autotune(False), device.trace() as launches:
        x * x
    knobs = " ".join(f"{knob}={value}" for knob, value in row["config"].items())
    assert launches[0].label.endswith(f"[exact: {knobs}]")


@pytest.mark.parametrize(("text", "cause"), [(None, "cannot be read"), ("", "no problems"), ("\n[1]", "line 2")])
def test_a_bad_workload_is_a_plain_error(text, cause, tmp_path):
    if text is not None:
        (tmp_path / "model.jsonl").write_text(text)
    assert cause in run("tune", "--workload", tmp_path / "model.jsonl", status=1).stderr


def test_first_use_tunes_for_autograds_thread_and_leaves_tensors_alone(database, device, short_search, all_heavy):
    values = torch.arange(4096.0)
    x, gradient = values.to("ocl").requires_grad_(), values.to("ocl")
    y = x * gradient
    with torch.ocl.autotune(budget=120), device.trace() as launches:
        y.backward(gradient)
    assert len(database.winners()) == len(launches) == 1
    assert "[exact: " in launches[0].label
    assert torch.equal(x.grad.cpu(), values * values)
    assert torch.equal(gradient.cpu(), values)


def test_first_use_searches_only_for_new_heavy_problems(database, device, all_heavy, monkeypatch):
    searched = []

    def tune(workload, *arguments, **options):
        [(problem, calls)] = workload
        searched.append(problem.shape)
        winner = Winner(device_key(device.info), problem_key(problem), problem.default(device.info), 1, 1, 0, 0)
        database.store_winner(winner)
        return [Report(problem, calls, winner, {})]

    monkeypatch.setattr(first_use, "tune", tune)
    monkeypatch.setattr(config, "tune", True)
    light, heavy, excluded = (torch.ones(size).to("ocl") for size in (64, 4096, 8192))
    with torch.ocl.autotune(False):
        excluded * excluded
    _ = light * light, heavy * heavy
    first_use._searched.clear()  # as in a later process
    with torch.ocl.autotune():
        heavy * heavy
    assert searched == [(4096,)]


@pytest.mark.parametrize("state", ["read-only", "damaged", "below a file"])
def test_first_use_warns_once_of_a_database_that_cannot_be_written(state, database, all_heavy, monkeypatch):
    if state == "read-only":
        database.require_writable()
        database.close()
        access = os.access  # the superuser may write to any file
        monkeypatch.setattr(os, "access", lambda path, *rest, **more: path != database.path and access(path, *rest))
    else:
        database.path.write_bytes(b"not a database" * 100)
        if state == "below a file":
            monkeypatch.setattr(config, "database_path", database.path / "tuning.db")
    with warnings.catch_warnings(record=True, action="always") as caught, torch.ocl.autotune():
        for size in (4096, 8192):
            x = torch.full((size,), 3.0).to("ocl")
            assert (x * x).cpu().unique().tolist() == [9]
    assert [warning.category for warning in caught] == [DatabaseWarning]


@pytest.mark.sweep
def test_the_variable_tunes_a_script_without_a_guard_once(database, device, tmp_path):
    counts = []
    for _ in range(2):
        ended = python(tmp_path, size=2**22, CLGEN_TUNE="1")
        assert (ended.stdout, ended.stderr) == (f"{2.0**22} {2.0**22}\n", "")
        [winner] = database.winners()
        counts.append(len(database.measurements(winner.device, winner.problem)))
    assert counts[0] == counts[1] > 0
