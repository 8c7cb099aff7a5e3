"""Families whose work-items cooperate on a GPU, but work alone under the defaults for a CPU."""

import pytest

from clgen.ir import dtypes
from clgen.kernels import family
from tests.kernels.harness import check_as_gpu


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
