"""The jobs that people run, each as the problems of its layers with the number of their calls.

Sizes are large enough to fill the device and no larger, since numpy has to compute each reference.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType, bfloat16, float16, float32
from clgen.ir.expressions import accumulated, apply, element
from clgen.ir.layout import Operand, previous_power_of_two
from clgen.kernels import family
from clgen.kernels.attention import AttentionBackwardProblem
from clgen.kernels.attention.examples import attention
from clgen.kernels.broadcast import BroadcastProblem
from clgen.kernels.contract import Problem
from clgen.kernels.conv import catalog
from clgen.kernels.conv.geometry import Geometry
from clgen.kernels.gemm import GatedProblem, GemmProblem, SideBySideProblem
from clgen.kernels.gemm.examples import dense, in_eight_bits, in_four_bits, in_four_even_bits, normed, with_weight
from clgen.kernels.norm.examples import affine_norm

Layers = Sequence[tuple[Problem, int]]


@dataclass(frozen=True)
class Job:
    layers: Callable[[DType, DeviceInfo], Layers]
    dtype: DType  # in which it is usually run
    share: int  # of the standard workload's time, in percent


def _tokens(device: DeviceInfo) -> int:
    wanted = min(64 * device.compute_units, device.global_memory // 2**21)
    return 256 if device.is_cpu else previous_power_of_two(min(max(wanted, 256), 4096))


def _width(device: DeviceInfo) -> int:
    return 768 if device.is_cpu else 2048


def _typical(name: str, dtype: DType, device: DeviceInfo, *calls: int) -> Layers:
    """The family's first problems, as many as there are counts."""
    return list(zip(family(name).workloads(dtype, device), calls, strict=False))


def _prompt(dtype: DType, device: DeviceInfo) -> Layers:
    tokens, width = _tokens(device), _width(device)
    heads = width // 128
    return [
        (dense(dtype, tokens, 2 * width, width, "NT"), 7),
        (attention(dtype, (1, heads, tokens, 128), (1, heads // 2, tokens, 128), causal=True), 1),
    ]


def _generation(dtype: DType, device: DeviceInfo) -> Layers:
    width = _width(device)
    heads = width // 64
    return [
        (dense(dtype, 1, 4 * width, 2048, "NT"), 2),
        (dense(dtype, 1, width, 2048, "NT"), 3),
        (dense(dtype, 1, 2048, 4 * width, "NT"), 1),
        (attention(dtype, (1, heads, 1, 64), (1, heads // 4, 2048, 64)), 1),
    ]


def _compiled_generation(dtype: DType, device: DeviceInfo) -> Layers:
    """What fusion and a static cache put in the place of some of those."""
    width, total = _width(device), dtype.accumulator
    heads = width // 64

    def after_norm(outputs: int) -> GemmProblem:
        return replace(dense(dtype, 1, outputs, 2048, "NT"), left=normed(dtype, 1, 2048))

    wide, gate = after_norm(4 * width), accumulated(total, 1) / (1 + apply("exp", -accumulated(total, 1)))
    mask = Operand.dense(dtypes.bool_, (1, 1, 1, 2048)).broadcast_to((1, heads, 1, 2048))
    return [
        (GatedProblem(wide.left, wide.right, wide.output, (), gate * accumulated(total)), 1),
        (SideBySideProblem(tuple(map(after_norm, (width, width // 4, width // 4)))), 1),
        (attention(dtype, (1, heads, 1, 64), (1, heads // 4, 2048, 64), mask=mask), 1),
    ]


def _quantised_generation(dtype: DType, device: DeviceInfo) -> Layers:
    layer = dense(dtype, 1, 4 * _width(device), 2048, "NT")
    formats = {in_four_bits: 3, in_four_even_bits: 2, in_eight_bits: 1}
    return [(with_weight(layer, weight), calls) for weight, calls in formats.items()]


def _fine_tuning(dtype: DType, device: DeviceInfo) -> Layers:
    """What the backward pass adds to a prompt."""
    tokens, width = _tokens(device), _width(device)
    heads = 2, width // 64, min(tokens, 1024), 64
    return [
        (dense(dtype, tokens, width, 2 * width, "NN"), 7),
        (dense(dtype, 2 * width, width, tokens, "TN"), 2),
        (AttentionBackwardProblem.of(attention(dtype, heads, heads, causal=True)), 1),
    ]


def _speech(dtype: DType, device: DeviceInfo) -> Layers:
    clips, frames = (1, 500) if device.is_cpu else (max(_tokens(device) // 2048, 1), 1500)
    heads, hidden, x = (clips, 12, frames, 64), Operand.dense(dtype, (clips * frames, 3072)), element(0, dtype)
    return [
        (dense(dtype, clips * frames, 1536, 768, "NT"), 6),
        (attention(dtype, heads, heads), 1),
        (affine_norm(Operand.dense(dtype, (clips * frames, 768)), (1,), (1,)), 2),
        (BroadcastProblem((x * 0.5 * (1 + apply("erf", x * 0.5**0.5)),), (hidden,), (hidden,)), 1),
        *_typical("broadcast", dtype, device, 1),
    ]


def _diffusion(dtype: DType, device: DeviceInfo) -> Layers:
    def convolution(channels: int, side: int) -> Problem:
        shapes = (2, channels, side, side), (channels, channels, 3, 3), Geometry((1, 1), (1, 1), (1, 1))
        planar = catalog.dense("forward", dtype, *shapes)
        if not (device.matrix_unit and dtype.itemsize == 2):
            return planar
        # The bridge gives matrix units channels-last copies of both factors.
        return replace(catalog.dense("forward", dtype, *shapes, channels_last=True), response=planar.response)

    side = 16 if device.is_cpu else 64 if _tokens(device) >= 2048 else 32
    heads, image, pointwise = (2, 8, min(side, 32) ** 2, 80), (2, 320, side, side), Geometry((1, 1), (0, 0), (1, 1))
    bits = dtypes.by_name(f"int{8 * dtype.itemsize}")
    planar, turned = (Operand.dense(dtype, image, order) for order in (None, (0, 2, 3, 1)))
    copy = BroadcastProblem((element(0, bits),), (replace(planar, dtype=bits),), (replace(turned, dtype=bits),))
    groups = affine_norm(Operand.dense(dtype, (2, 32, 10, side**2)), (2, 3), (1, 2))
    return [
        (catalog.dense("forward", dtype, image, (320, 320, 1, 1), pointwise), 4),
        (dense(dtype, 2 * side**2, 1280, 320, "NT"), 8),
        (dense(dtype, side**2 // 8, 1280, 1280, "NT"), 16),
        (groups, 16),
        (attention(dtype, heads, heads), 1),
        (BroadcastProblem((element(0, dtype) + element(1, dtype),), (turned, planar), (turned,)), 4),
        *[(copy, 8)] * bool(device.matrix_unit),
        (convolution(1280, side // 4), 3),
        (convolution(320, side), 3),
        (convolution(640, side // 2), 3),
    ]


def _training(dtype: DType, device: DeviceInfo) -> Layers:
    """Of convolutional networks and small transformers."""
    return [
        *_typical("conv", dtype, device, 4, 4, 4, 8, 8, 8, 2, 2, 2),
        *_typical("gemm", dtype, device, 1, 4, 4),
        *_typical("norm", dtype, device, 2, 4, 1, 4),
        *_typical("broadcast", dtype, device, 4),
        *_typical("reduce", dtype, device, 1, 1),
    ]


JOBS = (
    Job(_training, float32, 25),
    Job(_prompt, bfloat16, 12),
    Job(_generation, bfloat16, 7),
    Job(_generation, float16, 4),
    Job(_compiled_generation, bfloat16, 4),
    Job(_quantised_generation, bfloat16, 10),
    Job(_quantised_generation, float16, 5),
    Job(_fine_tuning, bfloat16, 10),
    Job(_speech, float16, 10),
    Job(_diffusion, float16, 13),
)
