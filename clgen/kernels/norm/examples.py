"""Small awkward problems for the tests, and typical ones for the tuner."""

from dataclasses import replace

from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.expressions import accumulated, apply, element, scalar
from clgen.ir.layout import Operand, Shape, reduced_shape
from clgen.kernels.contract import Problem
from clgen.kernels.norm.fused import FusedRowProblem
from clgen.kernels.norm.normalization import NormBackwardProblem, NormProblem
from clgen.kernels.norm.softmax import SoftmaxBackwardProblem, SoftmaxProblem

_CHANNELS_LAST = (0, 2, 1)


def affine_norm(data: Operand, dims: Shape, parameter_dims: Shape) -> NormProblem:
    """A norm that saves its statistics, with parameters that extend along `parameter_dims`."""
    dtype = data.dtype.compute
    parameter = Operand.dense(dtype, [size if dim in parameter_dims else 1 for dim, size in enumerate(data.shape)])
    saved = Operand.dense(dtype, reduced_shape(data.shape, dims))
    output = Operand.dense(data.dtype, data.shape, data.order)
    return NormProblem(data, output, dims, parameter, parameter, saved, saved)


def batch_norm(data: Operand) -> NormProblem:
    """In training, over samples × channels × positions."""
    problem = affine_norm(data, (0, 2), (1,))
    return replace(problem, running_mean=problem.mean, running_variance=problem.mean)


def backward_of(forward: NormProblem) -> NormBackwardProblem:
    return NormBackwardProblem(
        forward.input,
        forward.output,
        forward.dims,
        forward.weight,
        forward.mean if forward.training else forward.running_mean,
        forward.inverse_deviation,
        None if forward.training else forward.running_variance,
        forward.output,
        forward.weight,
        forward.bias,
    )


def examples(dtype: DType) -> dict[str, Problem]:
    rows, images = Operand.dense(dtype, (37, 72)), Operand.dense(dtype, (5, 7, 52))
    sliced = Operand(dtype, (3, 5, 29), (2, 7, 41), aligned=False)
    layer, batch = affine_norm(rows, (1,), (1,)), batch_norm(images)
    channels_last = batch_norm(Operand.dense(dtype, (7, 24, 45), _CHANNELS_LAST))
    frozen = replace(batch, mean=None, inverse_deviation=None, training=False)
    group = affine_norm(Operand.dense(dtype, (3, 2, 5, 12)), (2, 3), (1, 2))
    rms = replace(layer, bias=None, mean=None, centered=False)
    scores = Operand.dense(dtype, (11, 197))
    summed = element(0, dtype) + scalar(0, dtype) * element(1, dtype)
    after = apply("maximum", accumulated(dtype) + element(1, dtype), 0), summed
    return {
        "layer": layer,
        "batch": replace(channels_last, epilogue=apply("maximum", accumulated(dtype), 0)),
        "softmax": SoftmaxProblem(scores, scores, (1,)),
        "layer_backward": backward_of(layer),
        "batch_backward": backward_of(batch),
        "softmax_backward": SoftmaxBackwardProblem(scores, scores, scores, (1,)),
        "batch_evaluation": frozen,
        "batch_evaluation_backward": backward_of(frozen),
        "instance": NormProblem(sliced, Operand.dense(dtype, sliced.shape), (2,)),
        "group": group,
        "group_backward": backward_of(group),
        "rms": rms,
        "rms_backward": backward_of(rms),
        "log_softmax": SoftmaxProblem(images, images, (1,), "log_softmax"),
        "log_softmax_backward": SoftmaxBackwardProblem(images, images, images, (1,), logarithmic=True),
        "fused_batch": FusedRowProblem(channels_last, summed, after, (channels_last.input,), (channels_last.output,)),
        "fused_layer_backward": FusedRowProblem(backward_of(layer), summed, after, (rows,), (rows,)),
    }


def workloads(dtype: DType, device: DeviceInfo) -> list[Problem]:
    samples = 4 if device.is_cpu else 64
    layer = affine_norm(Operand.dense(dtype, (samples * 197, 768)), (1,), (1,))
    batch = batch_norm(Operand.dense(dtype, (samples, 128, 56 * 56)))
    scores = Operand.dense(dtype, (samples * 512, 512))
    channels_last = batch_norm(Operand.dense(dtype, (samples, 128, 56 * 56), _CHANNELS_LAST))
    return [layer, batch, SoftmaxProblem(scores, scores, (1,)), backward_of(batch), backward_of(layer), channels_last]
