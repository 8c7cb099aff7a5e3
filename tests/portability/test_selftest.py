"""The self-test finds planted faults, reports them, and keeps programs away from them."""

import json
import re
import shlex
from dataclasses import replace

import pytest
from click.testing import CliRunner

from clgen import kernels, selftest
from clgen.cli.group import clgen
from clgen.config import config
from clgen.errors import UnsupportedError, VerificationError
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.kernels.contract import Family
from clgen.selection import engine
from clgen.selection.keys import device_key, problem_key
from clgen.selection.trial import Trial
from clgen.selftest import with_torch
from clgen.tuner.runner import Deadlines
from tests.tuner.faulty import Doubling
from tuning_db import Status, Winner


@pytest.fixture(autouse=True)
def empty_database(tmp_path, monkeypatch):
    monkeypatch.setattr(config, "database_path", tmp_path / "tuning.db")


def invoke(*arguments):
    return CliRunner().invoke(clgen, ["selftest", *arguments])


def examine(device, *problems, **options):
    cases = [selftest.Case("doubling", dtypes.float32, f"p{index}", problem) for index, problem in enumerate(problems)]
    return selftest.run(cases, device.info, **options)


def test_a_planted_wrong_default_is_reported_and_replaced_and_can_be_repeated(device, monkeypatch):
    problem = Doubling(("edge", "good"), size=2050)
    planted = Family("doubling", (Doubling,), lambda dtype: {"twice": problem}, lambda *_: [], (dtypes.float32,))
    monkeypatch.setattr(kernels, "family", lambda name: planted)
    assert engine.choose(device, problem).settings["mode"] == "edge"

    first = invoke("--case", "doubling/float32/twice")
    assert first.exit_code == 1
    assert device.info.name in first.stdout
    assert device.info.driver in first.stdout
    assert "WRONG  doubling/float32/twice/0: 77\n  output 0 is wrong in 13 of 77 elements" in first.stdout
    assert "take their place pass" in first.stdout

    choice = engine.choose(device, replace(problem, size=999))
    assert choice.settings["mode"] == "good"
    assert Trial(device, replace(problem, size=999)).check(choice.executable) is None
    other_driver = replace(device.info, driver="newer")
    assert engine.first_tried(other_driver, problem)["mode"] == "edge"

    command = shlex.split(first.stdout.split("Repeat: ")[1].splitlines()[0])
    again = invoke(*command[2:], "--json")
    (failure,) = json.loads(again.stdout)["failures"]
    assert (again.exit_code, failure["status"], failure["config"]["mode"]) == (1, "wrong", "edge")


def test_tuned_settings_are_the_ones_checked(device):
    problem, keys = Doubling(("good", "overrun")), (device_key(device.info), problem_key(Doubling(("good", "overrun"))))
    engine.database().store_winner(Winner(*keys, {"mode": "overrun", "tag": 0}, 2.0, 1.0, 1, 1))
    (failure,) = examine(device, problem).failures
    assert failure.message == "memory outside output 0 was written"
    assert engine.choose(device, problem).settings["mode"] == "good"


def test_with_no_right_settings_left_a_program_gets_an_error(device):
    problem = Doubling(("overrun", "clobber"))
    (failure,) = examine(device, problem).failures
    assert "No substitute passes" in failure.sequel
    with pytest.raises(VerificationError, match="has no settings left"):
        engine.choose(device, problem)


@pytest.mark.parametrize("mode", ["crash", pytest.param("hang", marks=pytest.mark.sweep)])
def test_a_crash_or_a_hang_is_a_row(device, mode):
    if not device.info.is_cpu:
        pytest.skip("a GPU may need a reset after it")
    results = examine(device, Doubling((mode, "good"), size=77), deadlines=Deadlines(build=10, run=1))
    (failure,) = results.failures
    assert (failure.status, failure.settings["mode"]) == (Status(mode), mode)
    assert "take their place pass" in failure.sequel


def test_a_failed_build_is_a_row_and_a_limit_is_a_reason_to_skip(device):
    results = examine(device, Doubling(("build_error",)), Doubling(("too_large",)), Doubling(("good",)))
    assert [failure.status for failure in results.failures] == [Status.build_error]
    assert [skipped.reason for skipped in results.skipped] == ["more local memory than there is"]
    assert results.passed == 1


def test_a_fault_that_cannot_be_recorded_is_still_reported(device):
    config.database_path.mkdir()
    (failure,) = examine(device, Doubling(("overrun", "good"), size=77)).failures
    assert failure.sequel.startswith("Not recorded, so still in use")


def test_a_real_case_passes():
    result = invoke("--case", "broadcast/float32/add", "--json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["passed"], report["failures"], report["not_reached"]) == (0, 1, [], 0)


def test_what_the_budget_left_out_is_named_and_nothing_checked_is_no_pass():
    result = invoke("--kernels", "norm", "--dtype", "float32,float16", "--budget", "0.001")
    assert result.exit_code == 1
    assert re.match(r"Nothing was checked: .* covers 0 of \d+ cases \(0%\)", result.stdout.splitlines()[-1])
    assert "no case could be checked" in result.stderr


@pytest.mark.sweep
def test_torchs_first_steps_pass():
    assert with_torch.check_torch(0) == {"print_a_tensor": "", "train_in_mixed_precision": ""}


def test_a_fault_under_torch_is_named_and_fails_the_run(monkeypatch):
    monkeypatch.setattr(with_torch, "SERVICE", "builtins:object")
    monkeypatch.setattr(
        selftest, "cases_in_order", lambda info, *_: [selftest.case_named(info, "broadcast/float32/add")]
    )
    result = invoke()
    assert result.exit_code == 1 and "torch: print a tensor: AttributeError" in result.stdout
    assert re.match(r"FAILED: 1 passed, 2 failed, .* covers 1 of 1 cases \(100%\)\.$", result.stdout.splitlines()[-1])


def test_the_first_stage_has_every_family_dtype_and_operator_and_names_lead_back():
    info = DeviceInfo(has_float64=False)
    cases = selftest.cases_in_order(info)
    first = [case for case in cases if case.stage == cases[0].stage]
    assert [(case.family, case.dtype) for case in first[: len(kernels.FAMILY_NAMES)]] == [
        (name, dtypes.float32) for name in kernels.FAMILY_NAMES
    ]
    for family in map(kernels.family, kernels.FAMILY_NAMES):
        own = [case for case in first if case.family == family.name]
        assert {case.dtype for case in own} == set(family.dtypes) - {dtypes.float64, dtypes.complex128}
        assert len({case.operator for case in own}) == len(family.examples(dtypes.float32))
    assert all(selftest.case_named(info, case.name).problem == case.problem for case in cases[::97])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--kernels gem", "unknown kernel family 'gem'"),
        ("--kernels norm --dtype int8", "no int8 kernels in norm"),
        ("--kernels norm --budget 0", "above zero"),
        ("--case gemm", "named like gemm/float32/mm"),
        ("--case gemm/float32/nm", "choose from mm"),
        ("--case gemm/float32/mm/99", "variations, counted from 0"),
        ("--case gemm/float32/mm --settings tile", "knob=value"),
        ("--case gemm/float32/mm --settings tile=3", "not valid settings"),
        ("--settings tile=3", "needs --case"),
        ("--case gemm/float32/mm --dtype int8", "leave out"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    result = invoke(*arguments.split())
    assert result.exit_code != 0
    assert message in result.stderr


def test_no_check_under_torch_runs_in_a_child_that_did_not_open_the_device(monkeypatch):
    monkeypatch.setattr(with_torch, "SERVICE", "builtins:object")
    fault = "AttributeError: 'object' object has no attribute 'open'"
    assert with_torch.check_torch(0) == dict.fromkeys(with_torch.CHECKS, fault)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_a_dtype_that_the_device_lacks_is_refused_however_it_is_asked_for(dtype):
    info = DeviceInfo(has_float64=False)
    with pytest.raises(UnsupportedError, match="has no float64"):
        selftest.cases_in_order(info, ["gemm"], [dtype])
    with pytest.raises(UnsupportedError, match="has no float64"):
        selftest.case_named(info, f"gemm/{dtype}/mm")
