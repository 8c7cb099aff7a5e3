"""The templates under Oclgrind, which reports bad accesses, races, divergent barriers and uninitialised values.

`scripts/check_runtime.sh oclgrind` runs these. They are skipped on any other device.
"""

from dataclasses import replace

import numpy as np
import pyopencl as cl
import pytest
from mako.template import Template

from clgen import kernels
from clgen.ir import dtypes
from clgen.ir.plan import Plan
from clgen.ir.targets import TARGETS
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.gemm.examples import in_four_bits
from clgen.kernels.matrix_units import UNITS
from clgen.runtime import Device
from clgen.selection import trial as checking
from clgen.selection.trial import Trial
from tests.kernels.test_pairs import in_a_decoder
from tests.kernels.test_sort import sort
from tests.portability import catalog
from tests.portability.stand_ins import with_stand_ins

pytestmark = pytest.mark.sweep
WORD = 4  # atomics on narrow elements work on the whole word


class ExactDevice(Device):
    """Every buffer is new and ends where its contents do, so that Oclgrind sees one stray or unwritten element.

    Oclgrind keeps a released buffer's record of what was written, so each check needs a context of its own.
    """

    def __init__(self, device):
        super().__init__(replace(device.info, local_memory=catalog.MATRIX_GPU.local_memory), device.handle)
        self.allocate = lambda nbytes: self.memory.adopt(cl.Buffer(self.context, 0, max(nbytes + -nbytes % WORD, WORD)))
        self.memory.allocator = lambda nbytes: lambda: self.allocate(nbytes)  # for scratch memory

    def write(self, address, array):
        super().write(address, np.pad(array, (0, -len(array) % WORD)))


@pytest.fixture(autouse=True)
def no_guards(device, monkeypatch):
    if device.info.platform != "Oclgrind":
        pytest.skip("the device is not Oclgrind")
    monkeypatch.setattr(checking, "GUARD_BYTES", 0)


@pytest.fixture
def examine(device, capfd):
    def examine(cases, compares=True, chip=""):
        findings = []
        for problem, settings, info in cases:
            exact = ExactDevice(device)
            fault = Trial(exact, problem).check(exact.prepare(with_stand_ins(problem.plan(settings, info), chip)))
            if (log := capfd.readouterr().err) or (fault and compares):
                findings.append(f"{problem.main_dtype} {problem.describe()}, {info.type}, {settings}: {fault}")
                findings.append(log[:1200])
        assert not findings, "\n".join(findings)

    return examine


@pytest.mark.parametrize(
    ("body", "finding"),
    [
        ("y[own] = y[own + 4];", "Invalid read"),
        ("shared[own] = own; y[own] = shared[3 - own];", "data race"),
        ("if (own) barrier(CLK_LOCAL_MEM_FENCE); y[own] = 0;", "divergence"),
        ("y[own] = shared[own];", "Uninitialized"),
        ("y[own] = y[own] + 1;", "Uninitialized"),
    ],
)
def test_slice_of_planted_faults_is_reported(device, capfd, body, finding):
    exact = ExactDevice(device)
    kernel, buffer = KernelBuilder("planted", exact.info, ()), exact.allocate(16)
    kernel.output("y", 0, dtypes.int32)
    template = Template(f"__local int shared[4]; const int own = get_local_id(0); {body}")
    exact.prepare(Plan((kernel.launch(template, 1, 4),)))([buffer.address])
    exact.synchronize()
    assert finding in capfd.readouterr().err


@pytest.mark.parametrize("name", catalog.FAMILY_NAMES)
def test_slice_of_each_family(examine, name):
    problem = next(iter(kernels.family(name).examples(dtypes.float32).values()))
    examine([(problem, problem.default(catalog.GPU), catalog.GPU)])


@pytest.mark.parametrize(("name", "operator"), catalog.EXAMPLES)
def test_drawn_settings(examine, name, operator):
    examine(catalog.drawn(name, operator))


@pytest.mark.parametrize("name", catalog.FAMILY_NAMES)
def test_defaults_of_typical_problems(examine, name):
    examine(catalog.typical(name))


@pytest.mark.parametrize(("dtype", "length"), [(dtypes.float32, 300), (dtypes.uint8, 4400)], ids=str)
def test_a_radix_sort_of_several_tiles(examine, dtype, length):
    settings = {"algorithm": "radix", "group_size": 32, "items_per_thread": 7, "chunk": 4096}
    examine([(sort(dtype, 1, length), settings, catalog.GPU)])


@pytest.mark.parametrize("lookup", [{}, {"lookup": "bytes"}], ids=str)
def test_vectors_that_are_staged_in_two_parts(examine, lookup):
    problem, info = in_a_decoder(1, in_four_bits, dtypes.bfloat16, 2, 6, 2176), TARGETS["sm_86"].portable()
    settings = {"algorithm": "matrix_vector", "vectors": "staged", "groups_per_unit": 0, "run_width": 32, **lookup}
    examine([(problem, settings | {"group_size": 32, "depth_lanes": 8, "lines": 2}, info)])


@pytest.mark.parametrize("dtype", [dtypes.bfloat16, dtypes.float32], ids=str)
def test_the_product_on_emulated_matrix_units(examine, dtype):
    examine([catalog.on_matrix_units(dtype)])


@pytest.mark.parametrize("chip", catalog.UNIT_CHIPS)
def test_slice_of_each_unit_passes_and_a_wrong_layout_does_not(examine, monkeypatch, chip):
    monkeypatch.setenv("OCLGRIND_UNINITIALIZED", "0")  # that check crashes where two vectors are joined
    info = TARGETS[chip]
    cases = [(problem, settings, info) for problem, settings in catalog.on_fragments(info)]
    examine(cases, chip=chip)
    monkeypatch.setitem(UNITS, info.matrix_unit, catalog.with_wrong_layout(UNITS[info.matrix_unit]))
    with pytest.raises(AssertionError, match="output 0 is wrong"):
        examine(cases[:1], chip=chip)


@pytest.mark.parametrize("dtype", catalog.OPERATOR_DTYPES, ids=str)
def test_element_operators(examine, dtype):
    # Random operands lie outside many of their domains. Their values have tests of their own.
    examine(catalog.every_operator(dtype), compares=False)
