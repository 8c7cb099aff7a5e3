"""`torch.profiler` shows the device's time and memory."""

import gc
import json

import pytest
import torch
from torch.profiler import ProfilerActivity, profile, record_function, schedule

import torch_bridge  # noqa: F401
from torch_bridge.native.library import front

BOTH = [ProfilerActivity.CPU, ProfilerActivity.PrivateUse1]


@pytest.fixture
def step():
    x = torch.ones(64, 64).to("ocl")

    def run():
        with record_function("block"):
            return (x @ x).relu()

    run()
    return run


@pytest.mark.parametrize("activities", [None, BOTH], ids=["default", "named"])
def test_kernels_are_timed_under_their_operators(step, activities, tmp_path):
    gc.collect()
    before = torch.ocl.memory_allocated()
    with profile(activities=activities, profile_memory=True) as session:
        kept = step()
    taken = torch.ocl.memory_allocated() - before
    rows = {row.key: row for row in session.key_averages()}
    product, rectifier = (rows[name].self_device_time_total for name in ("aten::mm", "aten::relu"))
    assert product > 0 and rectifier > 0
    assert rows["block"].device_time_total == pytest.approx(product + rectifier)
    assert "Self OCL" in session.key_averages().table(sort_by="self_device_time_total")
    assert not any(name.startswith("clgen note") for name in rows)
    # Only an allocator in C++ can report to torch.
    assert rows["block"].device_memory_usage == (taken if front else 0) and taken >= kept.nbytes
    session.export_chrome_trace(str(path := tmp_path / "trace.json"))
    kernels = [each for each in json.loads(path.read_text())["traceEvents"] if each.get("cat") == "kernel"]
    assert sum(each["dur"] for each in kernels) == pytest.approx(product + rectifier)


def test_a_schedule_records_its_active_steps_alone(step):
    counts = []

    def note(session):
        counts.append(sum(len(event.kernels) for event in session.events() if event.name == "aten::relu"))

    with profile(activities=BOTH, schedule=schedule(wait=1, warmup=1, active=2, repeat=2), on_trace_ready=note) as it:
        for _ in range(9):
            step()
            it.step()
    assert counts == [2, 2]


def test_a_profile_of_the_cpu_is_left_alone(step):
    with profile(activities=[ProfilerActivity.CPU]) as session:
        step()
    assert {row.device_time_total for row in session.key_averages()} == {0}
