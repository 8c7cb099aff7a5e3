"""The kernel families. Each is a module here that defines `FAMILY`."""

import importlib

from clgen.errors import ProblemError
from clgen.kernels.contract import Family

MAIN_FAMILY_NAMES = ("broadcast", "reduce", "gemm", "conv", "norm")
FAMILY_NAMES = (
    *MAIN_FAMILY_NAMES,
    "attention",
    "fft",
    "foreach",
    "index",
    "linalg",
    "pool",
    "ragged",
    "random",
    "regions",
    "resample",
    "scan",
    "sort",
)


def family(name: str) -> Family:
    if name not in FAMILY_NAMES:
        raise ProblemError(f"unknown kernel family {name!r}; choose from {', '.join(FAMILY_NAMES)}")
    found: Family = importlib.import_module(f"{__name__}.{name}").FAMILY
    return found
