import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner

import tuning_db
from clgen import kernels
from clgen.cli.group import clgen
from clgen.config import config
from clgen.ir.targets import TARGETS
from clgen.kernels import broadcast
from clgen.selection.keys import device_key, problem_key
from clgen.tuner import standard_workload
from clgen.tuner.bench import Bench
from tests.tuner.faulty import Doubling
from tuning_db import Database, DeviceKey, Measurement, Status, Winner

LATER_PROCESS = """
from clgen.selection import engine
from clgen.selection.trial import Trial
from clgen.runtime import open_device
from tests.tuner.faulty import Doubling

device, problem = open_device(0), Doubling(("slow", "too_large", "good"))
with device.trace() as launches:
    assert Trial(device, problem).check(engine.prepare(device, problem)) is None
print(*(launch.label for launch in launches))
"""


@pytest.fixture(autouse=True)
def database(tmp_path, monkeypatch):
    monkeypatch.setattr(config, "database_path", tmp_path / "tuning.db")
    with Database(config.database_path) as opened:
        yield opened


def run(*arguments, status=0):
    result = CliRunner().invoke(clgen, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def python(*arguments, **variables):
    environment = os.environ | config.environment() | {"PYTHONPATH": os.pathsep.join(sys.path)} | variables
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, env=environment, check=False)


def test_devices(device, monkeypatch):
    monkeypatch.setenv("COLUMNS", "300")  # a long name would be folded
    first = json.loads(run("devices", "--json").stdout)[0]
    for field in ("index", "name", "type", "platform", "driver"):
        assert first[field] == getattr(device.info, field)
    assert device.info.name in run("devices").stdout


def test_a_later_process_launches_with_the_tuned_settings(monkeypatch):
    workloads = [Doubling(("slow", "too_large", "good"))]
    monkeypatch.setattr(broadcast, "FAMILY", replace(broadcast.FAMILY, workloads=lambda dtype, device: workloads))
    tuned = run("tune", "--kernels", "broadcast", "--dtype", "int32", "--json")  # which no job uses

    [row] = json.loads(tuned.stdout)
    assert (row["family"], row["dtype"], row["problem"]) == ("doubling", "float32", "2048")
    assert row["config"] == {"mode": "good", "tag": 0}
    assert row["best_us"] < row["default_us"]
    assert row["failures"] == {"build_error": 1}
    assert "1 of 1 problems have a result" in tuned.stderr
    assert "\x1b" not in tuned.stderr
    assert json.loads(run("show", "--device", 0, "--json").stdout) == [row]
    later = python("-c", LATER_PROCESS)
    assert later.stdout.strip() == "doubling float32 2048 [exact: mode=good tag=0]", later.stderr


def test_bench_times_the_stored_settings_beside_the_default_and_refuses_wrong_ones(database, device, monkeypatch):
    problem = Doubling(("slow", "good"))
    monkeypatch.setattr(broadcast, "FAMILY", replace(broadcast.FAMILY, workloads=lambda dtype, device: [problem]))
    keys = device_key(device.info), problem_key(problem)
    database.store_winner(Winner(*keys, {"mode": "good", "tag": 0}, 30.0, 20.0, 1, 1))
    [row] = json.loads(run("bench", "--kernels", "broadcast", "--json").stdout)
    assert (row["origin"], row["config"]["mode"]) == ("exact", "good")
    assert row["gflops"] == pytest.approx(problem.flops / row["time_us"] / 1e3)
    assert "exact" in run("bench", "--kernels", "broadcast").stdout
    monkeypatch.setattr(Bench, "check", lambda bench, settings: "output 0 is wrong")
    assert "output 0 is wrong" in run("bench", "--kernels", "broadcast", status=1).stderr


def test_a_budget_too_short_for_anything_ends_normally():
    result = run("tune", "--kernels", "broadcast", "--budget", 0.01, "--json")
    assert json.loads(result.stdout) == []
    assert "The time ran out" in result.stderr


def test_show_export_and_import(database, device, tmp_path, monkeypatch):
    assert "No results" in run("show").stdout
    foreign, key = DeviceKey("[bold]Card[/x] :smile: \x1b[2J", "1.0", ""), problem_key(Doubling(("good",)))
    database.store_winner(Winner(foreign, key, {"mode": "good"}, 30.0, 20.0, 1, 1))
    for status in (Status.hang, Status.hang, Status.crash):
        database.record(foreign, key, Measurement({"mode": "bad"}, status, None, "[red]why"))

    shown = run("show").stdout
    assert "[bold]Card[/x] :smile:" in shown
    assert "\x1b" not in shown
    assert "1.50×" in shown
    rows = [line.split() for line in shown.splitlines()]
    assert ["doubling", "hang", "2", "[red]why"] in rows
    assert ["doubling", "crash", "1", "[red]why"] in rows
    assert json.loads(run("show", "--device", 0, "--json").stdout) == []

    run("export", tmp_path / "all.jsonl")
    before = json.loads(run("show", "--json").stdout)
    monkeypatch.setattr(config, "database_path", tmp_path / "other.db")
    assert "no kernel families ['doubling']" in run("import", tmp_path / "all.jsonl").stderr
    assert "Warning" not in run("import", Path(tuning_db.__file__).with_name("shipped") / "amd-epyc-pocl.jsonl").stderr
    assert json.loads(run("show", "--json").stdout)[0]["config"] == before[0]["config"]


@pytest.mark.parametrize("columns", [None, 80])
def test_tables_fit_and_end_with_the_gain(columns, database, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(columns)) if columns else monkeypatch.delenv("COLUMNS", raising=False)
    card = TARGETS["gfx1100"]
    for at, (problem, _) in enumerate(standard_workload(card, ["conv"], ["float16"])[-2:]):
        database.store_winner(Winner(device_key(card), problem_key(problem), problem.default(card), 4**at, 1, 1, 1))
    for options in ([], ["--settings"]):
        *table, last = (shown := run("show", *options).stdout).splitlines()
        assert max(map(len, table)) <= (columns or 120)
        assert last == "1 of 2 problems are faster than by default: 2.00× in the geometric mean, and up to 4.00×."
        assert ("algorithm=fragments" in shown) == bool(options)


@pytest.mark.parametrize("family", kernels.FAMILY_NAMES)
def test_render_prints_a_kernel_of_every_family(family):
    assert "__kernel void clgen_" in run("render", family).stdout


@pytest.mark.parametrize(
    ("family", "target", "instruction"),
    [
        ("gemm", "sm_86", "mma.sync.aligned.m16n8k16"),
        ("gemm", "gfx1030", "__builtin_amdgcn_fdot2"),
        ("conv", "gfx1201", "wmma_f32_16x16x16_f16_w32_gfx12"),
        ("attention", "gfx942", "mfma_f32_16x16x16f16"),
        ("attention", "acm-g10", "intel_sub_group_f16_f16_matrix_mad_k16"),
    ],
)
def test_render_gives_a_known_chip_its_matrix_instruction(family, target, instruction):
    assert instruction in run("render", family, "--target", target, "--dtype", "float16").stdout


def test_render_needs_no_device():
    arguments = ("render", "broadcast", "--op", "mul", "--dtype", "int16")
    rendered = python("-m", "clgen", *arguments, CLGEN_VISIBLE_DEVICES="-1")
    assert (rendered.returncode, rendered.stderr) == (0, "")
    assert "__global const short" in rendered.stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["render", "wavelet"], "unknown kernel family 'wavelet'"),
        (["render", "broadcast", "--op", "nothing"], "no operator 'nothing'"),
        (["render", "broadcast", "--dtype", "float8"], "unknown dtype 'float8'"),
        (["tune", "--kernels", "broadcast,wavelet"], "unknown kernel family 'wavelet'"),
        (["tune", "--kernels", "broadcast", "--dtype", "real"], "unknown dtype 'real'"),
        (["tune", "--device", "99"], "no OpenCL device 99"),
        (["show", "--device", "-1"], "no OpenCL device -1"),
        (["import", "no such file"], "no such file"),
        (["export", "no such folder/results.jsonl"], "Cannot write"),
    ],
)
def test_errors_are_plain(arguments, cause):
    result = run(*arguments, status=1)
    assert result.stdout == ""
    assert result.stderr.startswith("Error: ")
    assert cause in result.stderr.splitlines()[0]


@pytest.mark.parametrize("budget", ["0", "-3", "nan", "inf", "soon"])
def test_bad_budgets(budget):
    assert "--budget" in run("tune", "--budget", budget, status=2).stderr


def test_a_damaged_database_is_reported_and_kept(database):
    database.path.write_bytes(b"not a database" * 100)
    assert run("tune", "--kernels", "broadcast", status=1).stderr.splitlines()[-1].startswith("Error: ")
    assert database.path.read_bytes() == b"not a database" * 100
