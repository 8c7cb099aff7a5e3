"""Convolutions to test on, and to tune on."""

from dataclasses import replace

from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.expressions import accumulated, element
from clgen.ir.layout import Operand, Shape
from clgen.kernels.contract import Problem
from clgen.kernels.conv.geometry import Geometry
from clgen.kernels.conv.problem import ROLES, ConvProblem


def dense(
    direction: str, dtype: DType, image: Shape, weight: Shape, geometry: Geometry, channels_last: bool = False
) -> ConvProblem:
    order = (0, *range(2, len(image)), 1) if channels_last else None
    response = (image[0], weight[0], *geometry.response_sizes(image[2:], weight[2:]))
    operands = [Operand.dense(dtype, shape, order) for shape in (image, weight, response)]
    return ConvProblem(direction, operands[0], operands[1], operands[2], geometry)


def _with_bias(problem: ConvProblem) -> ConvProblem:
    dtype, (_, channels, *sizes) = problem.main_dtype, problem.outputs[0].shape
    bias = Operand.dense(dtype, (channels, *[1] * len(sizes)))
    epilogue = accumulated(dtype.accumulator) + element(0, dtype).cast(dtype.accumulator)
    return replace(problem, extras=(bias,), epilogue=epilogue)


def examples(dtype: DType) -> dict[str, Problem]:
    shapes = {
        "": ((2, 6, 10, 19), (8, 3, 3, 5), Geometry((1, 2), (1, 2), (2, 1), 2), False),
        "channels_last_": ((3, 8, 7, 6), (12, 8, 3, 3), Geometry((1, 1), (1, 1), (1, 1)), True),
        "depthwise_": ((2, 5, 9, 16), (5, 1, 3, 3), Geometry((1, 2), (1, 1), (1, 1), 5), False),
    }
    problems: dict[str, Problem] = {
        prefix + direction: dense(direction, dtype, *shape) for prefix, shape in shapes.items() for direction in ROLES
    }
    return problems | {
        "pointwise": _with_bias(
            dense("forward", dtype, (3, 12, 4, 5), (9, 12, 1, 1), Geometry((1, 1), (0, 0), (1, 1)))
        ),
        "transposed_1d": _with_bias(dense("data", dtype, (2, 3, 41), (4, 3, 2), Geometry((3,), (2,), (2,)))),
        "3d": dense("forward", dtype, (1, 2, 5, 6, 7), (3, 2, 2, 3, 2), Geometry((2, 1, 1), (1, 0, 1), (1, 1, 2))),
    }


def workloads(dtype: DType, device: DeviceInfo) -> list[Problem]:
    samples = 2 if device.is_cpu else 32
    layers = [
        ((samples, 128, 28, 28), (128, 128, 3, 3), Geometry((1, 1), (1, 1), (1, 1))),
        ((samples, 512, 28, 28), (128, 512, 1, 1), Geometry((1, 1), (0, 0), (1, 1))),
        ((samples, 144, 56, 56), (144, 1, 3, 3), Geometry((1, 1), (1, 1), (1, 1), 144)),
    ]
    return [dense(direction, dtype, *layer) for layer in layers for direction in ROLES]
