"""Every default under the limits of real devices: it runs, or its error names the limit."""

from dataclasses import replace

import pytest

from clgen import kernels
from clgen.errors import DeviceLimitError
from clgen.ir import dtypes
from clgen.runtime import Device
from clgen.selection import engine
from clgen.selection.trial import Trial
from tests.portability import catalog

LIMITS = {
    "groups of 1": {"type": "cpu", "max_group_size": 1, "local_memory": 32768},
    "groups of 64": {"type": "gpu", "max_group_size": 64, "local_memory": 16384, "float_vector_width": 1},
    "groups of 256": {"type": "gpu", "max_group_size": 256, "local_memory": 32768, "float_vector_width": 1},
}
PLAIN = {"has_float64": False, "max_buffer": 2**20, "parameter_bytes": 1024, "matrix_unit": "", "architecture": ""}


@pytest.fixture(scope="module")
def small(device):
    return {
        name: Device(replace(device.info, name=name, **PLAIN, **limits), device.handle)
        for name, limits in LIMITS.items()
    }


def cases():
    """By default, each family's first example under one set of limits."""
    for row, name in enumerate(catalog.FAMILY_NAMES):
        for position, operator in enumerate(kernels.family(name).examples(dtypes.float32)):
            for column, limits in enumerate(LIMITS):
                is_quick = not position and row % len(LIMITS) == column
                yield pytest.param(name, operator, limits, marks=() if is_quick else pytest.mark.sweep)


@pytest.mark.parametrize(("name", "operator", "limits"), list(cases()))
def test_defaults_run(small, name, operator, limits):
    problem, device = kernels.family(name).examples(dtypes.float32)[operator], small[limits]
    assert Trial(device, problem).check(engine.choose_default(device, problem).executable) is None


@pytest.mark.parametrize("name", catalog.FAMILY_NAMES)
def test_no_default_needs_64_bit_atomics(name):
    family = kernels.family(name)
    for dtype in {dtypes.int64, dtypes.float64, dtypes.complex64} & set(family.dtypes):
        for problem in family.examples(dtype).values():
            for launch in problem.plan(problem.default(catalog.GPU), catalog.GPU).launches:
                assert "atom_" not in launch.source.text and "int64_base_atomics" not in launch.source.text


def test_a_buffer_beyond_the_largest_names_that_limit(small):
    with pytest.raises(DeviceLimitError, match=r"largest buffer is 1\.00 MiB"):
        small["groups of 64"].allocate(2**20 + 1)
