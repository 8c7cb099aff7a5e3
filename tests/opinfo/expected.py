"""The tasks that do not pass on the device, each with its reason. Any other outcome fails, a better one too.

Which ill-conditioned samples miss their tolerance depends on the driver, so those are counted but not listed.
"""

from fnmatch import fnmatchcase
from typing import NamedTuple

from tests.opinfo.outcomes import Status


class Expected(NamedTuple):
    """`entries`, `modes` and `dtypes` are shell patterns, separated by spaces. The first row that matches counts."""

    status: Status
    reason: str
    entries: str
    modes: str = "*"
    dtypes: str = "*"


_COMPUTING = "values gradients noncontiguous out"

EXPECTED = [
    Expected(Status.FALLBACK, "Sparse products with a `reduce` have no kernel.", "sparse.mm.reduce"),
    Expected(Status.REFUSED, "complex32 can be stored and copied, but not computed with.", "chalf", _COMPUTING),
    Expected(Status.REFUSED, "The result would be complex32.", "complex", _COMPUTING, "float16"),
    Expected(
        Status.ERROR,
        "Raises the CPU's kind of error in other words.",
        "*.max_pool?d *.avg_pool?d *.adaptive_max_pool?d *.soft_margin_loss amax amin aminmax index_add",
        "errors",
    ),
    Expected(Status.ERROR, "A bad index raises IndexError in every operator.", "gather scatter scatter_add", "errors"),
    Expected(Status.ERROR, "A bad dimension raises IndexError, as on CUDA.", "narrow_copy", "errors"),
    Expected(
        Status.FALLBACK,
        "Singular values have no kernel.",
        "svd linalg.svd linalg.svdvals *_lowrank pinverse linalg.pinv* linalg.matrix_rank* linalg.cond norm.nuc",
        _COMPUTING,
    ),
    Expected(
        Status.FALLBACK,
        "The spectral and nuclear norms need singular values, which have no kernel.",
        "linalg.norm* linalg.matrix_norm",
        _COMPUTING,
        "float32 float64 complex64",
    ),
    Expected(Status.FALLBACK, "Eigenvalues have no kernel.", "linalg.eig*", _COMPUTING),
    Expected(Status.FALLBACK, "LDL and least squares have no kernel.", "linalg.ldl_* linalg.lstsq*", _COMPUTING),
]


def expectation(task):
    for row in EXPECTED:
        fields = zip(task, (row.entries, row.modes, row.dtypes), strict=True)
        if all(any(fnmatchcase(value, pattern) for pattern in patterns.split()) for value, patterns in fields):
            return row
    return None


def surprise(outcome):
    """Why this outcome fails the run, or None."""
    row = expectation(outcome.task)
    if outcome.status in (Status.NO_REFERENCE, row.status if row else Status.DEVICE):
        return None
    if outcome.status is Status.ROUNDING and not row:
        return None
    counts = f" ({outcome.failed_samples} of {outcome.samples})" if outcome.failed_samples else ""
    listed = f", but is listed as '{row.status}'" if row else ""
    return f"{outcome.task}: {outcome.status}{counts}{listed}: {outcome.detail}".removesuffix(": ")
