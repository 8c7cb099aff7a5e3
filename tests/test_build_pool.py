"""Building in child processes changes when kernels are built, and nothing else."""

import os
import sys
import time
from dataclasses import replace

import pytest

from clgen.config import config
from clgen.ir.device_info import DeviceInfo
from clgen.ir.plan import Source
from clgen.selection import build_pool, preparer
from tests.runtime.plans import SCALE, run_python

SOURCES = [replace(SCALE, text=f"{SCALE.text} /* {number} */") for number in range(3)]


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_child_builds_passes_over_bad_source_and_ends_when_idle(monkeypatch):
    monkeypatch.setattr(build_pool, "IDLE_SECONDS", 0.1)
    builders = build_pool.BuildPool(0, 1)
    builders.submit([Source("broken", "not OpenCL C"), *SOURCES])
    eventually(lambda: not builders._children)
    assert all(job.done() and not job.cancelled() for job in builders._jobs.values())


def test_no_child_starts_for_a_kernel_or_two():
    builders = build_pool.BuildPool(0, 4)
    builders.submit(SOURCES[:2])
    assert not builders._children


@pytest.mark.parametrize("fault", ["no interpreter", "no such device", "dismissed"])
def test_nobody_waits_for_a_child_that_is_gone(monkeypatch, tmp_path, fault):
    monkeypatch.setattr(build_pool, "IDLE_SECONDS", 0.1)
    if fault == "no interpreter":
        monkeypatch.setattr(sys, "executable", str(tmp_path / "absent"))
    builders = build_pool.BuildPool(99 if fault == "no such device" else 0, 1)
    builders.submit(SOURCES)
    if fault == "dismissed":
        builders.dismiss()
    eventually(lambda: not builders._children)
    for source in SOURCES:
        builders.claim(source)
    assert not builders._jobs


def test_the_pool_fits_the_device_unless_it_is_set(monkeypatch):
    monkeypatch.setattr(preparer, "usable_cores", lambda: 8)
    devices = [DeviceInfo(global_memory=gibibytes << 30) for gibibytes in (2, 8, 80)] + [DeviceInfo(type="cpu")]
    assert [preparer.pool_size(device) for device in devices] == [0, 2, 7, 0]
    monkeypatch.setattr(config, "builders", 1)
    assert {preparer.pool_size(device) for device in devices} == {1}


def test_a_first_training_step_gives_the_cpus_gradients():
    script = """
        import copy, torch, torch_bridge
        from clgen.selection import preparer
        from torch_bridge.device import state

        preparer.PATIENCE_SECONDS = 0
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Linear(9, 8), torch.nn.LayerNorm(8), torch.nn.GELU())
        twin, x = copy.deepcopy(model).to("ocl"), torch.randn(70, 9)
        model(x).square().sum().backward()
        twin(x.to("ocl")).square().sum().backward()
        assert len(state.device().queue._held) > 10
        torch.testing.assert_close([each.grad.cpu() for each in twin.parameters()],
                                   [each.grad for each in model.parameters()], rtol=1e-4, atol=1e-4)
    """
    result = run_python(script, {**os.environ, "CLGEN_BUILDERS": "1"})
    assert result.returncode == 0, result.stderr
