"""The foreach family: one launch serves many flat tensors, such as a model's parameters."""

from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.expressions import accumulated, element, scalar
from clgen.ir.layout import Shape
from clgen.kernels.contract import Family, Problem
from clgen.kernels.foreach.mapping import ListMapProblem
from clgen.kernels.foreach.totals import ListReduceProblem

__all__ = ["FAMILY", "ListMapProblem", "ListReduceProblem"]


def _problems(dtype: DType, sizes: Shape) -> dict[str, Problem]:
    x, y, z = (element(index, dtype) for index in range(3))
    return {
        "add": ListMapProblem((x + scalar(0, dtype) * y,), sizes, (dtype,) * 2, ("output0", "each"), (dtype,), True),
        "norm": ListReduceProblem("sum", abs(x), accumulated(abs(x).dtype), sizes, dtype, dtype.real.compute),
        "scale": ListMapProblem((x * y, x * z), sizes, (dtype,) * 3, ("each", "own", "shared"), (dtype,) * 2),
    }


def _workloads(dtype: DType, device: DeviceInfo) -> list[Problem]:
    widths = (64, 128, 256) if device.is_cpu else (64, 128, 256, 512)
    sizes = tuple(size for width in widths for size in (9 * width * width, width, width, 4 * width * width) * 4)
    return list(_problems(dtype, sizes).values())[:2]


FAMILY = Family(
    "foreach",
    (ListMapProblem, ListReduceProblem),
    lambda dtype: _problems(dtype, (3, 5003, 1, 64)),
    _workloads,
    dtypes.FLOATS + dtypes.COMPLEXES,
)
