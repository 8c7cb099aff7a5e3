"""Launches that are cut into slices give the same results."""

from dataclasses import replace

import pytest

from clgen import kernels
from clgen.ir import dtypes
from clgen.ir.layout import Operand
from clgen.ir.plan import Launch, Plan, Source
from clgen.ir.targets import TARGETS
from clgen.kernels.gemm import GemmProblem
from clgen.runtime import Device
from clgen.selection import engine, slicing
from clgen.selection.trial import Trial
from clgen.tuner import bench
from tests.portability import catalog

RADEON = replace(TARGETS["gfx1030"], has_watchdog=True)


def product(size):
    return GemmProblem(*[Operand.dense(dtypes.float32, (size, size))] * 3)


def launches(problem, info):
    return slicing.sliced(problem.plan(problem.default(info), info), problem, info).launches


@pytest.mark.parametrize(
    "name", [pytest.param(it, marks=[pytest.mark.sweep] * (it not in ("gemm", "norm"))) for it in catalog.FAMILY_NAMES]
)
def test_slices_give_the_same_results(device, name, monkeypatch):
    monkeypatch.setattr(slicing, "_COST_PER_MILLISECOND", 1e-3)
    monkeypatch.setattr(slicing, "_GROUPS_PER_UNIT", 1)
    limits = {"type": "gpu", "max_group_size": 32, "float_vector_width": 1, "compute_units": 1, "architecture": ""}
    watched = Device(replace(device.info, name="watched", has_watchdog=True, **limits), device.handle)
    problems = (it for each in kernels.family(name).examples(dtypes.float32).values() for it in each.variations())
    problem = next(it for it in problems if any("slice_start" in x.source.text for x in launches(it, watched.info)))
    assert Trial(watched, problem).check(engine.choose(watched, problem).executable) is None


def test_the_tuner_runs_slices_too(device, monkeypatch):
    monkeypatch.setattr(slicing, "_COST_PER_MILLISECOND", 1e-3)
    watched = Device(replace(device.info, name="watched", has_watchdog=True, compute_units=1), device.handle)
    monkeypatch.setattr(bench, "open_device", lambda index: watched)
    prepared, prepare = [], Device.prepare
    monkeypatch.setattr(Device, "prepare", lambda self, plan: prepared.append(plan) or prepare(self, plan))
    problem, child = kernels.family("broadcast").workloads(dtypes.float32, watched.info)[0], bench.Bench()
    child.open(0)
    child.load(problem)
    prepared.clear()
    child.build(settings := problem.default(watched.info))
    child.build_variation(problem, settings)
    assert [len(plan.launches) > 1 for plan in prepared] == [True, True]
    assert child.check(settings) is None and child.check_variation() is None


def test_only_heavy_launches_under_a_watchdog_are_cut():
    (whole,), slices = (launches(product(16384), info) for info in (TARGETS["gfx1030"], RADEON))
    assert not any(each.milliseconds for each in (whole, *launches(product(512), RADEON)))
    assert len(slices) > 20 and sum(each.groups[0] for each in slices) == whole.groups[0]
    assert all(0 < each.milliseconds <= 1.01 * slicing.SLICE_MILLISECONDS for each in slices)


def test_no_launch_has_2_to_the_32_work_items():
    source = Source("k", "__kernel void k(\n  const int unused\n) {\n  get_global_id(0);\n}\n")
    plan = slicing.sliced(Plan((Launch(source, (), (2**25,), 256),)), product(1), TARGETS["gfx1030"])
    assert [launch.groups[0] for launch in plan.launches] == [2**24 - 1, 2**24 - 1, 2]


def test_a_kernel_that_cannot_take_a_range_stays_whole():
    text = "int at() { return get_group_id(0); }\n__kernel void k(\n  const int unused\n) {\n  at();\n}\n"
    plan = Plan((Launch(Source("k", text), (), (2**16,), 256),))
    (launch,) = slicing.sliced(plan, product(16384), RADEON).launches
    assert launch.source.text == text and launch.milliseconds > 1000
