"""Families whose work-items cooperate on a GPU, but work alone under the defaults for a CPU."""

import pytest

from clgen.errors import ProblemError
from clgen.ir import dtypes
from clgen.ir.layout import Operand
from clgen.kernels import family
from clgen.kernels.fft import FftProblem
from clgen.kernels.linalg import longest_side
from tests.kernels.harness import as_gpu, check_as_gpu


def cases():
    for name in ("fft", "linalg", "scan"):
        for dtype in (dtypes.float32, dtypes.complex64):
            for at, (operator, problem) in enumerate(family(name).examples(dtype).items()):
                marks = pytest.mark.sweep if at or dtype is dtypes.complex64 else ()
                yield pytest.param(problem, id=f"{name}-{operator}-{dtype}", marks=marks)


@pytest.mark.parametrize("problem", list(cases()))
def test_defaults_for_a_gpu_match_numpy(device, problem):
    for relative in (problem, *problem.variations()):
        check_as_gpu(device, relative)


@pytest.mark.parametrize("operator", ["lu", "qr", "cholesky", "substitute"])
@pytest.mark.parametrize("dtype", [dtypes.float32, pytest.param(dtypes.complex64, marks=pytest.mark.sweep)], ids=str)
def test_the_largest_panels_and_triangles(device, operator, dtype):
    columns = 32 if operator in ("lu", "qr") else longest_side(dtype)
    check_as_gpu(device, family("linalg").examples(dtype)[operator].resized((2,), 601, columns))


def test_a_triangle_beyond_local_memory_is_refused():
    with pytest.raises(ProblemError, match="at most 64 rows of float32, not 65"):
        family("linalg").examples(dtypes.float32)["cholesky"].resized((), 65, 65)


@pytest.mark.parametrize(
    ("source", "target", "length", "order"),
    [
        (dtypes.float32, dtypes.complex64, 1024, None),
        (dtypes.complex64, dtypes.complex64, 1024, (1, 0)),
        pytest.param(dtypes.complex64, dtypes.float32, 256, None, marks=pytest.mark.sweep),
        pytest.param(dtypes.complex64, dtypes.complex64, 2, None, marks=pytest.mark.sweep),
        pytest.param(dtypes.complex64, dtypes.complex64, 32, None, marks=pytest.mark.sweep),
        pytest.param(dtypes.complex64, dtypes.complex64, 2**15, None, marks=pytest.mark.sweep),
    ],
    ids=str,
)
def test_large_transforms_get_a_kernel_for_their_length(device, source, target, length, order):
    count = 2**17 // length + 3
    points = [length // 2 + 1 if other is dtypes.float32 else length for other in (target, source)]
    ends = (Operand.dense(dtype, (count, each), order) for dtype, each in zip((source, target), points, strict=True))
    problem = FftProblem(*ends, length, inverse=target is dtypes.float32)
    assert problem.default(as_gpu(device))["lengths"] == "fixed"
    check_as_gpu(device, problem, compute_units=2)
