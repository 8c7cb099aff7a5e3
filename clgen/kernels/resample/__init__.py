"""The resample family: interpolation, padding, folding and grid sampling, with their gradients."""

from typing import Any

from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.layout import Operand, Shape
from clgen.kernels.contract import Family, Problem
from clgen.kernels.resample.fold import FoldProblem
from clgen.kernels.resample.grid import GridSampleProblem
from clgen.kernels.resample.interpolation import InterpolationProblem
from clgen.kernels.resample.padding import PaddingProblem

__all__ = ["FAMILY", "FoldProblem", "GridSampleProblem", "InterpolationProblem", "PaddingProblem"]

_CHANNELS_LAST = (0, 2, 3, 1)


def _resize(name: str, source: Operand, sizes: Shape, **options: bool) -> Problem:
    result = source.resized(source.shape[: -len(sizes)] + sizes)
    return InterpolationProblem(source, result, name, (0.0,) * len(sizes), **options)


def _sample(image: Operand, counts: Shape, writes: str = "samples", **options: Any) -> Problem:
    grid = Operand.dense(image.dtype, (image.shape[0], *counts, len(counts)))
    samples = Operand.dense(image.dtype, image.shape[:2] + counts)
    image = Operand.dense(image.dtype.compute, image.shape) if writes == "image" else image
    options["grid_gradient"] = grid if writes == "grid" else None
    return GridSampleProblem(image, grid, samples, writes=writes, **options)


def _examples(dtype: DType) -> dict[str, Problem]:
    planar, interleaved = Operand.dense(dtype, (2, 4, 9, 12)), Operand.dense(dtype, (2, 8, 7, 10), _CHANNELS_LAST)
    volume = Operand(dtype, (2, 3, 4, 7, 6), (1301, 401, 97, 13, 2), aligned=False)
    windows = Operand.dense(dtype, (2, 4, 5, 4, 3, 2), (0, 1, 4, 5, 2, 3))
    return {
        "linear": _resize("linear", planar, (14, 7)),
        "nearest": _resize("nearest_exact", volume, (5, 3, 13)),
        "cubic_backward": _resize("cubic", interleaved, (4, 13), align_corners=True, backward=True),
        "antialiased": _resize("lanczos", interleaved, (3, 4), antialias=True),
        "reflect": PaddingProblem(interleaved, interleaved.resized((2, 8, 12, 11)), "reflect", (3, -1)),
        "replicate_backward": PaddingProblem(planar, planar.resized((2, 4, 4, 11)), "replicate", (3, -1), True),
        "fold": FoldProblem(windows, planar, (2, 3), (1, 0), (1, 2)),
        "grid": _sample(volume, (2, 5, 3)),
        "grid_in_pixels": _sample(planar, (5, 7), "grid", in_pixels=True),
        "grid_image_gradient": _sample(planar, (5, 7), "image", padding="border", align_corners=True),
        "grid_gradient": _sample(interleaved, (5, 7), "grid", filter="cubic", padding="reflection"),
    }


def _workloads(dtype: DType, device: DeviceInfo) -> list[Problem]:
    batch = 1 if device.is_cpu else 16
    problems = []
    for order in (None, _CHANNELS_LAST):
        small, large = (Operand.dense(dtype, (batch, 128, size, size), order) for size in (64, 128))
        for name in ("nearest", "linear"):
            problems += [_resize(name, small, (128, 128)), _resize(name, large, (64, 64), backward=True)]
    image = Operand.dense(dtype, (batch, 64, 128, 128))
    padded = PaddingProblem(image, image.resized((batch, 64, 130, 130)), "reflect", (1, 1))
    return [*problems, padded, _sample(image, (128, 128))]


FAMILY = Family(
    "resample",
    (InterpolationProblem, PaddingProblem, FoldProblem, GridSampleProblem),
    _examples,
    _workloads,
    dtypes.FLOATS,
)
