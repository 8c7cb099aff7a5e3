"""The product on warpgroups: Hopper's own where the device has them, and emulated ones elsewhere."""

import random
from dataclasses import replace

import numpy as np
import pytest

from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.layout import Operand
from clgen.kernels import family
from clgen.kernels.contract import Sample
from clgen.kernels.conv import Geometry
from clgen.kernels.conv.catalog import dense
from clgen.kernels.gemm import GemmProblem
from clgen.kernels.product import matrix, on_units
from clgen.kernels.space import Space
from clgen.runtime.driver import ptx
from clgen.selection.trial import Trial

HOPPER = DeviceInfo(matrix_unit="hopper", compute_units=132, max_group_size=1024, local_memory=49152)
SMALLEST = matrix.Teams("split", 1, 1, 64, 2, 0).settings()


@pytest.fixture
def info(device):
    if device.info.matrix_unit == "hopper":
        return device.info
    if device.info.max_group_size < 256:
        pytest.skip("the device's work-groups are too small to emulate matrix units")
    return replace(device.info, matrix_unit="emulated")


def gemm(dtype, rows, columns, depth, forms="NT"):
    def operand(shape, form):
        return Operand.dense(dtype, shape, (1, 0) if form == "T" else None)

    return GemmProblem(*map(operand, [(rows, depth), (depth, columns), (rows, columns)], forms + "N"))


def problems(dtype):
    padded, plain = Geometry((1, 1), (1, 1), (1, 1)), Geometry((1, 1), (0, 0), (1, 1))
    yield from (gemm(dtype, 136, 264, 328, forms) for forms in ("NN", "NT", "TN"))
    yield from (gemm(dtype, 67, 130, 132, forms) for forms in ("NN", "TT"))
    yield gemm(dtype, 68, 61, 1031, "TN")
    for direction in ("forward", "data", "weight"):
        yield dense(direction, dtype, (3, 16, 9, 7), (24, 16, 3, 3), padded)
        yield dense(direction, dtype, (3, 16, 9, 7), (24, 16, 3, 3), padded, channels_last=True)
        yield dense(direction, dtype, (5, 136, 6, 6), (144, 136, 1, 1), plain)
    yield dense("data", dtype, (2, 8, 11, 9), (40, 8, 3, 3), Geometry((2, 2), (1, 1), (1, 1)))
    yield family("gemm").examples(dtype)["deep"]


def cases():
    kinds = [(dtypes.float32, "full"), (dtypes.bfloat16, "full"), (dtypes.float16, "full"), (dtypes.float32, "tf32")]
    for row, (dtype, precision) in enumerate(kinds):
        for column, problem in enumerate(problems(dtype)):
            marks = () if (row, column) in ((0, 6), (1, 0), (2, 8), (3, 3)) else pytest.mark.sweep
            name = f"{dtype}-{precision}-{problem.describe()}"
            yield pytest.param(replace(problem, precision=precision), id=name, marks=marks)


def prepare(device, info, problem, settings):
    if info.matrix_unit == "emulated" and matrix.Teams.of(settings).local_bytes > info.local_memory:
        pytest.skip("the device has too little local memory to emulate matrix units")
    return device.prepare(problem.plan(settings, info))


@pytest.mark.parametrize("problem", list(cases()))
def test_drawn_settings_match_numpy(device, info, problem):
    grids = [grid for grid in problem.space(info).grids if grid.knobs["algorithm"] == ("matrix",)]
    settings = Space(*grids).draw(random.Random(repr(problem)))
    assert Trial(device, problem).check(prepare(device, info, problem, settings)) is None, settings


def multiply(device, info, left, right, settings):
    problem = gemm(dtypes.float32, len(left), right.shape[1], len(right))
    return Trial(device, problem, Sample([left, right])).run(prepare(device, info, problem, settings))[0]


def test_split_products_treat_special_values_as_float32_does(device, info):
    largest = np.finfo(np.float32).max
    values = np.float32([0, 1, -1, 1 / 3, -1e-20, 3e20, largest, -largest, np.inf, -np.inf, np.nan, 1 + 2**-12, 1e-40])
    left, right = np.zeros((len(values), 128), np.float32), np.zeros((128, len(values)), np.float32)
    left[:, 5], right[5] = values, values
    with np.errstate(all="ignore"):
        expected = np.outer(values, values)
    np.testing.assert_allclose(multiply(device, info, left, right, SMALLEST), expected, rtol=2**-21, atol=2**-126)


@pytest.mark.parametrize("depth", [on_units.SHORTEST_SPLIT_DEPTH, 2048])
@pytest.mark.parametrize(("spread", "scale"), [(0, 1), (12, 1), (0, 2.0**-124)], ids=["normal", "spread", "tiny"])
def test_split_products_are_as_accurate_as_one_chain_of_float32_sums(device, info, depth, spread, scale):
    generator = np.random.default_rng(depth)
    left, right = (
        np.float32(generator.standard_normal(shape) * 2 ** generator.uniform(-spread, spread, shape))
        for shape in ((64, depth), (depth, 64))
    )
    left, right = left * np.float32(scale), right * np.float32(scale**-0.75)
    chain = np.zeros((64, 64), np.float32)
    for k in range(depth):
        chain = np.float32(chain + np.outer(np.float64(left[:, k]), right[k]))
    exact = np.float64(left) @ right
    assert np.linalg.norm(multiply(device, info, left, right, SMALLEST) - exact) <= np.linalg.norm(chain - exact)


def test_sums_that_are_computed_again_respect_padding(device, info):
    problem = dense("forward", dtypes.float32, (2, 16, 5, 7), (24, 16, 3, 3), Geometry((1, 1), (1, 1), (1, 1)))
    weight, image = problem.sample(np.random.default_rng(0)).inputs
    image[0, 3, 0, 0], image[1] = np.inf, image[1] * np.float32(1e32)
    assert Trial(device, problem, Sample([weight, image])).check(prepare(device, info, problem, SMALLEST)) is None


def test_float32_is_never_rounded_to_tf32_unless_asked():
    def arithmetics(problem, info):
        return {grid.knobs["arithmetic"][0] for grid in problem.space(info).grids if "arithmetic" in grid.knobs}

    problem = gemm(dtypes.float32, 4096, 4096, 4096)
    assert arithmetics(problem, HOPPER) == {"split"}
    assert arithmetics(replace(problem, precision="tf32"), HOPPER) == {"tf32"}
    assert not arithmetics(problem, replace(HOPPER, splits_float32=False))
    assert not arithmetics(gemm(dtypes.float32, 4096, 4096, 64), HOPPER)
    assert not arithmetics(gemm(dtypes.float64, 4096, 4096, 4096), HOPPER)


def test_defaults_are_in_the_space():
    for dtype in (dtypes.float32, dtypes.bfloat16):
        for problem in [*family("gemm").workloads(dtype, HOPPER), *family("conv").workloads(dtype, HOPPER)]:
            assert problem.default(HOPPER) in problem.space(HOPPER)


def test_ptx_is_finished_or_refused():
    binary = b".target sm_90, x\n.shared .align 16 .b8 k_$_clgen_enlarged_to_9000[1024];\n//sm_90a wgmma.fence;\n\0"
    finished = b".target sm_90a, x\n.shared .align 16 .b8 k_$_clgen_enlarged_to_9000[9000];\nwgmma.fence;\n\0"
    assert ptx.finish(binary) == finished
    for foreign in (binary.replace(b"sm_90,", b"sm_100,"), binary.replace(b"enlarged", b"x"), b"\x7fELF\xff"):
        with pytest.raises(ValueError):
            ptx.finish(foreign)
