"""The regions family, for object detection: pooling boxes of an image, and suppressing boxes that overlap."""

from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.layout import Operand, Shape
from clgen.kernels.contract import Family, Problem
from clgen.kernels.regions.pooling import RegionProblem
from clgen.kernels.regions.suppression import SuppressionProblem

__all__ = ["FAMILY", "RegionProblem", "SuppressionProblem"]


def _regions(dtype: DType, image: Shape, count: int, bins: Shape, mode: str = "align", **options: int) -> Problem:
    stored = Operand.dense(dtype.compute if mode == "align_backward" else dtype, image)
    pooled = Operand.dense(dtype, (count, image[1], *bins))
    return RegionProblem(stored, Operand.dense(dtype, (count, 5)), pooled, mode, **options)  # type: ignore[arg-type]


def _examples(dtype: DType) -> dict[str, Problem]:
    return {
        "align": _regions(dtype, (2, 3, 9, 12), 7, (2, 4), aligned=True),
        "align_backward": _regions(dtype, (2, 3, 9, 12), 7, (4, 2), "align_backward", samples=2),
        "max": _regions(dtype, (2, 3, 9, 12), 7, (2, 4), "max"),
        "suppression": SuppressionProblem(Operand.dense(dtype, (75, 4))),
    }


def _workloads(dtype: DType, device: DeviceInfo) -> list[Problem]:
    """The box head of a Faster R-CNN."""
    image, count = ((1, 32, 50, 68), 64) if device.is_cpu else ((2, 256, 100, 136), 512)
    return [
        *(_regions(dtype, image, count, (7, 7), mode, samples=2) for mode in ("align", "align_backward")),
        SuppressionProblem(Operand.dense(dtype, (8 * count, 4))),
    ]


FAMILY = Family("regions", (RegionProblem, SuppressionProblem), _examples, _workloads, dtypes.FLOATS)
