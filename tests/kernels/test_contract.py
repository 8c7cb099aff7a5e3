"""Every family against the one contract: render, build, run and compare with numpy."""

import os
import pickle
from dataclasses import replace

import pytest

from clgen import kernels
from clgen.errors import UnsupportedError
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.kernels import builder, family
from tests.kernels.harness import check, draw

# TEST_FAMILIES=gemm,conv narrows the run.
FAMILY_NAMES = os.environ["TEST_FAMILIES"].split(",") if "TEST_FAMILIES" in os.environ else kernels.FAMILY_NAMES
SMALL_DEVICES = [
    DeviceInfo(max_group_size=1, local_memory=16384, type="cpu"),
    DeviceInfo(max_group_size=64, local_memory=16384),
    DeviceInfo(max_group_size=192, local_memory=32768),
    DeviceInfo(max_group_size=1024, local_memory=49152, compute_units=132),
]


def cases():
    """Each operator at least once, and in the main families each dtype too. The sweep has every pair.

    PoCL takes up to half a minute over one of attention's gradients, and test_attention.py checks those.
    """
    for name in FAMILY_NAMES:
        supported = family(name).dtypes
        for row, dtype in enumerate(supported):
            operators = list(family(name).examples(dtype))
            for column, operator in enumerate(operators):
                is_for_dtype = name in kernels.MAIN_FAMILY_NAMES and row % len(operators) == column
                is_for_operator = column % len(supported) == row and not (
                    name == "attention" and "backward" in operator
                )
                marks = () if is_for_dtype or is_for_operator else pytest.mark.sweep
                yield pytest.param(name, operator, dtype, id=f"{name}-{operator}-{dtype}", marks=marks)


def skip_without_float64(device, dtype):
    if dtype.real is dtypes.float64 and not device.info.has_float64:
        pytest.skip("the device has no float64")


@pytest.mark.parametrize(("name", "operator", "dtype"), list(cases()))
def test_drawn_settings_match_numpy(device, name, operator, dtype):
    skip_without_float64(device, dtype)
    problem = family(name).examples(dtype)[operator]
    check(device, problem, draw(device, problem, (name, operator, dtype)))


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("name", "operator"),
    [(name, operator) for name in FAMILY_NAMES for operator in family(name).examples(dtypes.float32)],
)
def test_defaults_and_more_settings_match_numpy_on_variations(device, name, operator):
    problem = family(name).examples(dtypes.float32)[operator]
    for seed, relative in enumerate([problem, *problem.variations()]):
        check(device, relative)
        check(device, relative, draw(device, relative, (operator, seed)))


@pytest.mark.parametrize("name", FAMILY_NAMES)
def test_64_bit_indices_match_numpy(device, name, monkeypatch):
    monkeypatch.setattr(builder, "NARROW_INDEX_LIMIT", 0)
    problem = next(iter(family(name).examples(dtypes.float32).values()))
    assert "typedef long index_t" in problem.plan(problem.default(device.info), device.info).launches[0].source.text
    check(device, problem)


@pytest.mark.parametrize("name", FAMILY_NAMES)
@pytest.mark.parametrize("info", SMALL_DEVICES, ids=lambda info: f"groups-of-{info.max_group_size}")
def test_defaults_fit_any_device(name, info):
    found = family(name)
    for dtype in {found.dtypes[0], dtypes.float32, found.dtypes[-1]}:
        for problem in [*found.examples(dtype).values(), *found.workloads(dtype, info)]:
            settings = problem.default(info)
            assert settings in problem.space(info), problem.describe()
            assert all(launch.group_size <= info.max_group_size for launch in problem.plan(settings, info).launches)


@pytest.mark.parametrize("name", FAMILY_NAMES)
def test_problems_are_plain_values(name):
    found = family(name)
    for problem in [*found.examples(dtypes.float32).values(), *found.workloads(dtypes.float32, DeviceInfo())]:
        copy = pickle.loads(pickle.dumps(problem))
        assert (copy, hash(copy), repr(copy)) == (problem, hash(problem), repr(problem))
        assert type(problem) in found.problem_types
        assert problem.family == name
        assert problem.bytes > 0
        assert all(size >= 1 for size in problem.shape_class().sizes)
        assert all(relative.bytes < 2**25 for relative in problem.variations())


@pytest.mark.parametrize("name", FAMILY_NAMES)
def test_float64_is_refused_where_the_device_lacks_it_and_never_needed_otherwise(name):
    info = replace(DeviceInfo(), has_float64=False, name="Plain GPU")
    for problem in family(name).examples(dtypes.float32).values():
        assert all("double" not in launch.source.text for launch in problem.plan(problem.default(info), info).launches)
    problem = next(iter(family(name).examples(dtypes.float64).values()))
    with pytest.raises(UnsupportedError, match="Plain GPU has no float64"):
        problem.plan(problem.default(info), info)
