import csv
import json
import re
import threading

import pytest
import torch

import torch_bridge as pytorch_ocl
from clgen.errors import NoDeviceError
from torch_bridge.device import state
from torch_bridge.profiling.records import DeviceActivity, parse_label
from torch_bridge.profiling.table import table


@pytest.fixture(scope="module")
def step():
    weight = torch.ones(8).to("ocl").requires_grad_()

    def run():
        weight.grad = None
        x = torch.full((8,), 3.0).to("ocl")
        with torch.profiler.record_function("forward"):
            y = x * weight
        y.backward(x)
        return weight.grad.tolist()

    run()
    return run


@pytest.fixture(scope="module")
def profile(step):
    with torch.ocl.profile() as profile:
        assert step() == [9] * 8
    return profile


def test_work_is_put_down_to_its_operator(profile):
    upload, forward, backward, download = profile.activities
    assert (upload.operator, upload.kernel, upload.problem) == ("aten::_to_copy", "host to device", "32 bytes")
    assert (forward.operator, forward.scopes, forward.origin) == ("aten::mul", ("forward",), "untuned")
    assert "broadcast" in forward.kernel and "float32" in forward.problem and "group_size=" in forward.settings
    assert (backward.operator, backward.scopes[-1], download.kernel) == ("aten::mul", "MulBackward0", "device to host")
    assert re.search(r"s +2 .* untuned +aten::mul\n", profile.table("operator"))


def test_the_trace_puts_kernels_within_their_calls(profile, tmp_path):
    profile.export_chrome_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    processes = {event["args"]["name"].split()[0]: event["pid"] for event in events if event["ph"] == "M"}
    spans = [event for event in events if event["ph"] == "X"]
    runs = [span for span in spans if span["pid"] == processes["ocl:0"]]
    assert [run["name"] for run in runs] == [activity.kernel for activity in profile.activities]
    for run in runs:
        calls = [span for span in spans if span["pid"] == processes["host"] and span["name"] == run["args"]["operator"]]
        assert any(call["ts"] <= run["ts"] + run["dur"] <= call["ts"] + call["dur"] for call in calls)


def test_the_table_sums_sorts_and_marks():
    def activity(operator, kernel, origin, microseconds):
        return DeviceActivity(operator, (), kernel, "problem", "", origin, 0, microseconds)

    runs = [activity("add", "map", "exact", 500), *[activity("mm", "tiles", "untuned", 1500)] * 2]
    runs.append(activity("mm", "partials", "nearest", 1500))
    assert table(runs, "kernel", 2).splitlines() == [
        "Share    Total  Runs     Mean  Settings  Operator  Kernel",
        "60.0%  3.00 ms     2  1.50 ms  untuned   mm        tiles",
        "30.0%  1.50 ms     1  1.50 ms  nearest   mm        partials",
        "... and 1 more",
        "Device time: 5.00 ms in 4 runs.",
        "Untuned: 60.0% of it. To tune, see torch.ocl.record_workload and clgen tune.",
    ]
    assert "90.0%   4.50 ms     3   1.50 ms  nearest, untuned  mm" in table(runs, "operator", None)
    assert "Untuned" not in table(runs[:1], "problem", None) and "Nothing ran" in table([], "kernel", 1)
    with pytest.raises(ValueError, match="by must be"):
        table(runs, "name", 1)
    assert parse_label("gemm 1×[2] [exact: a=1 b=2]") == ("gemm 1×[2]", "a=1 b=2", "exact")
    assert parse_label("scan [default: ]") == ("scan", "", "")  # nothing to tune


def test_a_profile_survives_threads_nesting_and_errors_and_leaves_nothing_on(step):
    with pytest.raises(KeyError), torch.ocl.profile() as profile:
        thread = threading.Thread(target=step)
        thread.start(), thread.join()
        with pytest.raises(RuntimeError, match="another profile"), torch.ocl.profile():
            pass
        raise KeyError
    step()
    assert [activity.operator for activity in profile.activities] == ["(another thread)"] * 4
    device = state.device()
    assert not device.queue.flags.is_watched
    assert not torch.autograd._profiler_enabled()


def test_the_functions_of_pytorch_dlprim(step, tmp_path):
    torch.ocl.enable_profiling("ocl:0")
    with torch.ocl.device("ocl:0"), torch.ocl.profile("ocl:0", str(tmp_path / "log.csv")):
        step()
    with torch.ocl.profile(0, None):
        assert not state.device().queue.flags.is_watched
    header, *rows = csv.reader((tmp_path / "log.csv").read_text().splitlines())
    assert header == ["section", "kernel", "start (ms)", "end (ms)", "duraion(ms)"]
    assert [row[0] for row in rows] == ["aten::_to_copy", "aten::mul", "aten::mul", "aten::_to_copy"]
    assert float(rows[0][2]) == 0
    for _, _, start, end, duration in rows:
        assert float(end) - float(start) == pytest.approx(float(duration), abs=2e-6)

    for module in (torch.ocl, pytorch_ocl):
        module.manual_seed_all(5), module.synchronize("ocl:0"), module.empty_cache()
        assert torch.ocl.initial_seed() == 5 and torch.ocl.memory_reserved() == torch.ocl.memory_allocated()
    with pytest.raises(NoDeviceError):
        torch.ocl.enable_profiling(99)
    with pytest.raises(FileNotFoundError), torch.ocl.profile("ocl", tmp_path / "missing" / "log.csv"):
        pytest.fail("the work must not start")
