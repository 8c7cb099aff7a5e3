"""Problems for the tests, the command line and the tuner."""

from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.expressions import accumulated, counter, element, scalar, where
from clgen.ir.layout import Operand
from clgen.kernels.contract import Problem
from clgen.kernels.reduce.problem import ReduceProblem


def examples(dtype: DType) -> dict[str, Problem]:
    flat, matrix = Operand.dense(dtype, (40003,)), Operand.dense(dtype, (531, 48))
    images = Operand.dense(dtype, (7, 5, 12, 44))
    sliced = Operand(dtype, (3, 5, 12), (2, 7, 41), aligned=False)
    x, y, total = element(0, dtype), element(1, dtype), dtype.accumulator
    return {
        "sum": ReduceProblem.of("sum", flat, (0,)),
        "product": ReduceProblem.of("product", sliced, (0, 2)),
        "mean": ReduceProblem.of("mean", images, (0, 2, 3)),
        "min": ReduceProblem.of("min", matrix, (1,)),
        "max": ReduceProblem.of("max", matrix, (0,)),
        "argmin": ReduceProblem.of("argmin", images.permute((0, 3, 1, 2)), (0, 1, 3)),
        "argmax": ReduceProblem.of("argmax", images, (0, 2)),
        "any": ReduceProblem.of("any", sliced, (1,)),
        "all": ReduceProblem.of("all", matrix, (0,)),
        "variance": ReduceProblem.of("variance", matrix, (0,), correction=1),
        "dot": ReduceProblem(
            ("sum", "max"),
            (where(counter(0) >= 0, x * y, 0), counter(0)),
            (accumulated(total) * scalar(0, total) + element(2, dtype).cast(total), accumulated(dtypes.int64, 1)),
            (matrix, Operand.dense(dtype, (531, 1)), Operand.dense(dtype, (48,))),
            (Operand.dense(total, (1, 48)), Operand(dtypes.int32, (1, 48), (0, 3), aligned=False)),
            (0,),
            ((1, -1),),
        ),
    }


def workloads(dtype: DType, device: DeviceInfo) -> list[Problem]:
    batch = 4 if device.is_cpu else 64
    matrix, images = Operand.dense(dtype, (batch * 256, 4096)), Operand.dense(dtype, (batch, 256, 56, 56))
    return [
        ReduceProblem.of("sum", matrix, (0, 1)),
        ReduceProblem.of("sum", matrix, (0,)),
        ReduceProblem.of("sum", images, (0, 2, 3)),
        ReduceProblem.of("sum", matrix, (1,)),
        ReduceProblem.of("argmax", matrix, (1,)),
    ]
