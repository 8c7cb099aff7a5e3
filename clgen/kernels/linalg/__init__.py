"""The linalg family: the steps of Cholesky, LU and QR factorisations, and of solving with them, for batches."""

from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.layout import Operand
from clgen.kernels.contract import Family, Problem
from clgen.kernels.linalg.applications import ExchangeProblem, ReflectionProblem, SubstitutionProblem
from clgen.kernels.linalg.factorizations import CholeskyProblem, LuProblem, QrProblem
from clgen.kernels.linalg.problem import DTYPES, MatrixProblem, longest_side, matrices

__all__ = [
    "FAMILY",
    "CholeskyProblem",
    "ExchangeProblem",
    "LuProblem",
    "QrProblem",
    "ReflectionProblem",
    "SubstitutionProblem",
    "longest_side",
]


def _examples(dtype: DType) -> dict[str, MatrixProblem]:
    tall, square = Operand(dtype, (3, 29, 5), (2, 7, 271), aligned=False), matrices(dtype, (3,), 29, 29)
    pivots, info = Operand.dense(dtypes.int32, (3, 5)), Operand.dense(dtypes.int32, (3,))
    scales = Operand.dense(dtype, (3, 5))
    return {
        "lu": LuProblem(tall, pivots, info, first=4),
        "cholesky": CholeskyProblem(square, info),
        "qr": QrProblem(tall, scales),
        "substitute": SubstitutionProblem(tall, square, upper=True),
        "exchange": ExchangeProblem(tall, pivots, first=4, backward=True),
        "reflect": ReflectionProblem(square, tall, scales, adjoint=True),
    }


def _workloads(dtype: DType, device: DeviceInfo) -> list[Problem]:
    batch = 256 if device.is_cpu else 4096
    examples = _examples(dtype).values()
    return [problem.resized(*sizes) for sizes in [((batch,), 16, 16), ((), 1024, 32)] for problem in examples]


FAMILY = Family(
    "linalg",
    (LuProblem, CholeskyProblem, QrProblem, SubstitutionProblem, ExchangeProblem, ReflectionProblem),
    _examples,
    _workloads,
    DTYPES,
)
