"""The fft family: discrete Fourier transforms of any length, along the last dimension."""

from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.layout import Operand
from clgen.kernels.contract import Family, Problem
from clgen.kernels.fft.problem import DTYPES, FftProblem

__all__ = ["FAMILY", "FftProblem"]


def _forward(dtype: DType, batch: tuple[int, ...], length: int, order: tuple[int, ...] | None = None) -> FftProblem:
    points = length if dtype.kind == "complex" else length // 2 + 1
    source, target = Operand.dense(dtype, (*batch, length), order), Operand.dense(dtype.paired, (*batch, points))
    return FftProblem(source, target, length)


def _examples(dtype: DType) -> dict[str, Problem]:
    long = _forward(dtype, (2,), 4620)
    if dtype.kind == "complex":
        long = FftProblem(Operand.dense(dtype, (2, 2311)), Operand.dense(dtype.real, (2, 4620)), 4620, True, 0.25)
    return {"short": _forward(dtype, (3, 7), 400, (0, 2, 1)), "prime": _forward(dtype, (5,), 67), "long": long}


def _workloads(dtype: DType, device: DeviceInfo) -> list[Problem]:
    points = 2**19 if device.is_cpu else 2**24
    return [_forward(dtype, (points // length,), length) for length in (400, 1024, 2**16)]


FAMILY = Family("fft", (FftProblem,), _examples, _workloads, DTYPES)
