"""The dtype table's C, built and run, against values stated here. Each kernel holds all the dtypes."""

import math
import pickle

import numpy as np
import pytest
from mako.template import Template

from clgen.errors import ProblemError
from clgen.ir import dtypes
from clgen.ir.plan import Plan
from clgen.kernels.builder import KernelBuilder

INF, NAN = math.inf, math.nan
FLOAT_EDGES = [-INF, INF, NAN, -0.0, 0.1, -1 / 3]
# The lowest, the highest, and then other values that are hard to spell.
VALUES = {
    "bool": [False, True],
    "int8": [-128, 127, -1],
    "int16": [-32768, 32767, -1],
    "int32": [-2147483648, 2147483647, -2147483647, 16777217],
    "int64": [-(2**63), 2**63 - 1, -(2**31), 2**31, 2**53 + 1],
    "uint8": [0, 255, 128],
    "uint16": [0, 65535, 32768],
    "uint32": [0, 4294967295, 2147483648],
    "uint64": [0, 2**64 - 1, 2**63, 2**32],
    "float16": [*FLOAT_EDGES, 65504, 2**-24, 2049, 2051],
    "bfloat16": [*FLOAT_EDGES, 3.3895313892515355e38, 2**-126, 257, 259],
    "float32": [*FLOAT_EDGES, 3.4028234663852886e38, 2**-126, 1e16, 1e-5, 1 + 2**-23],
    "float64": [*FLOAT_EDGES, 1.7976931348623157e308, 5e-324, 1e16, 1 + 2**-52],
    "complex64": [complex(-INF, -INF), complex(INF, INF), 0.1 - 2j, complex(NAN, -0.0), 1j],
    "complex128": [complex(-INF, -INF), complex(INF, INF), 0.1 - 1e300j, complex(-0.0, NAN), 1j],
}


@pytest.fixture(scope="module")
def supported(device):
    return [dtype for dtype in dtypes.ALL if device.info.has_float64 or dtype.real is not dtypes.float64]


def stored(device, spelled, scalars=()):
    """By dtype, what a kernel leaves in memory when it stores the C expressions that `spelled` has for that dtype."""
    kernel, statements = KernelBuilder("values", device.info, []), []
    kernel.scalars([dtype for dtype, _ in scalars])
    for slot, (dtype, values) in enumerate(spelled.items()):
        pointer = kernel.output(f"output{slot}", slot, dtype)
        statements += [dtype.store(pointer, str(index), value) for index, value in enumerate(values)]
    launch = kernel.launch(Template("${body}"), 1, 1, body="\n".join(statements))
    results = {dtype: np.full(len(values), 77).astype(dtype.numpy) for dtype, values in spelled.items()}
    buffers = [device.allocate(array.nbytes) for array in results.values()]
    for buffer, array in zip(buffers, results.values(), strict=True):
        device.write(buffer.address, array.view(np.uint8))
    device.prepare(Plan((launch,)))([buffer.address for buffer in buffers], [value for _, value in scalars])
    for buffer, array in zip(buffers, results.values(), strict=True):
        device.read(buffer.address, array.view(np.uint8))
    return results


def assert_exactly(actual, expected):
    """As text, so that the sign of zero counts and NaN equals itself."""
    expected = np.array(expected, actual.dtype)
    assert list(map(repr, actual.tolist())) == list(map(repr, expected.tolist())), actual.dtype


def test_the_table_has_these_dtypes_and_one_object_for_each():
    assert [dtype.name for dtype in dtypes.ALL] == list(VALUES)
    for dtype in dtypes.ALL:
        assert dtypes.by_name(dtype.name) is dtype is pickle.loads(pickle.dumps(dtype))


def test_init_values_and_given_literals(device, supported):
    spelled = {
        dtype: [dtype.zero, dtype.one, dtype.lowest, dtype.highest, *map(dtype.literal, VALUES[dtype.name])]
        for dtype in supported
    }
    for dtype, actual in stored(device, spelled).items():
        assert_exactly(actual, [0, 1, *VALUES[dtype.name][:2], *VALUES[dtype.name]])


def test_literals_have_the_width_and_the_sign_of_their_type(device, supported):
    facts = {
        f"sizeof({dtype.literal(value)})": 4 if dtype.name.endswith("float16") else dtype.numpy.itemsize
        for dtype in supported
        for value in VALUES[dtype.name]
    }
    facts |= {f"{dtype.lowest} < {dtype.highest}": 1 for dtype in supported if dtype.kind != "complex"}
    actual = stored(device, {dtypes.int32: list(facts)})[dtypes.int32]
    assert dict(zip(facts, actual.tolist(), strict=True)) == facts


def test_scalar_arguments_arrive_unchanged(device, supported):
    scalars = [(dtype, value) for dtype in supported for value in VALUES[dtype.name][:3]]
    spelled = {
        dtype: [f"scalar{index}" for index, (own, _) in enumerate(scalars) if own is dtype] for dtype in supported
    }
    for dtype, actual in stored(device, spelled, scalars).items():
        assert_exactly(actual, VALUES[dtype.name][:3])


@pytest.mark.filterwarnings("ignore:Casting complex values")
def test_every_cast_matches_numpy(device, supported):
    given = {"bool": [0, 1], "signed": [0, -3], "unsigned": [0, 200], "float": [0.5, 101.5], "complex": [2j, 7.5 - 1j]}
    sources = [(dtype, value) for dtype in supported for value in given[dtype.kind]]
    spelled = {target: [target.cast(dtype.literal(value), dtype) for dtype, value in sources] for target in supported}
    for target, actual in stored(device, spelled).items():
        assert_exactly(actual, [np.array(value, dtype.numpy).astype(target.numpy) for dtype, value in sources])


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("bool", 0.5, True),
        ("int8", 200, -56),
        ("uint8", -1, 255),
        ("int32", -2.9, -2),
        ("int64", 2**63, -(2**63)),
        ("float32", -1e39, -INF),
        ("float32", 2**24 + 1, 16777216.0),
        ("float64", 2 + 3j, 2.0),
        ("complex64", 1e39, complex(INF, 0)),
    ],
)
def test_host_numbers_wrap_round_and_overflow(name, value, expected):
    dtype = dtypes.by_name(name)
    assert repr(dtype.convert(value)) == repr(expected)
    assert dtype.pack(value) == np.array(expected, name).tobytes()


@pytest.mark.parametrize("value", [INF, NAN])
def test_no_integer_stands_for_infinity_or_nan(value):
    with pytest.raises(ProblemError, match=f"{value} cannot be converted to int32"):
        dtypes.int32.literal(value)
