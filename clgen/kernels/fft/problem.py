"""A batch of transforms: its operands, its search space and its reference."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from clgen.errors import ProblemError
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.expressions.evaluation import widen
from clgen.ir.layout import Array, Operand
from clgen.ir.plan import Plan
from clgen.kernels.contract import Problem, Sample, ShapeClass
from clgen.kernels.fft.factors import radices
from clgen.kernels.fft.passes import Passes, Signals, local_bytes
from clgen.kernels.sizing import WARP, cooperating_group_sizes, group_size_up_to
from clgen.kernels.space import Grid, Settings, Space, powers_of_two

DTYPES = (dtypes.float32, dtypes.complex64, dtypes.float64, dtypes.complex128)
_LARGE = 2**17  # points in all


@dataclass(frozen=True)
class FftProblem(Problem):
    """`output[..., k] = scale * sum(input[..., n] * exp(-2 pi i k n / length))`; the `inverse` has no minus.

    `output` may hold only the first points. If it is real, `input` holds the first `length // 2 + 1` points of a
    signal with Hermitian symmetry. The two must not overlap.
    """

    input: Operand
    output: Operand
    length: int
    inverse: bool = False
    scale: float = 1.0

    family = "fft"
    template_folders = ("fft",)

    def __post_init__(self) -> None:
        source, target = self.input, self.output
        pair = source.dtype, target.dtype
        if source.dtype not in DTYPES or source.dtype.paired not in pair or source.dtype.real is not target.dtype.real:
            raise ProblemError(f"fft cannot transform {source.dtype} to {target.dtype}")
        if self.length < 1 or not math.isfinite(self.scale):
            raise ProblemError(f"fft needs a positive length and a finite scale, not {self.length} and {self.scale}")
        points = self.length // 2 + 1 if self._is_half else self.length
        if not target.shape or source.shape != (*target.shape[:-1], points) or target.shape[-1] > self.length:
            raise ProblemError(f"an fft of length {self.length} cannot turn shape {source.shape} into {target.shape}")

    @property
    def inputs(self) -> tuple[Operand, ...]:
        return (self.input,)

    @property
    def outputs(self) -> tuple[Operand, ...]:
        return (self.output,)

    @property
    def flops(self) -> int:
        return 5 * self._count * self.length * self.length.bit_length()

    def describe(self) -> str:
        return f"{self._count} of {self.length} {self._kind}"

    def shape_class(self) -> ShapeClass:
        algorithm = "bluestein" if radices(self.length) is None else "stockham"
        return ShapeClass(f"{self._kind} {algorithm}", (max(self._count, 1), self.length))

    def space(self, device: DeviceInfo) -> Space:
        """With `fixed` lengths, a pass over a power of two gets a kernel of its own. Any other shares one."""
        group_sizes, capacities = cooperating_group_sizes(device), self._capacities(device)
        return Space(Grid({"group_size": group_sizes, "capacity": capacities, "lengths": ("any", "fixed")}))

    def default(self, device: DeviceInfo) -> Settings:
        capacities, is_worth_a_build = self._capacities(device), self._count * self.length >= _LARGE
        # On a GPU, smaller tiles let more groups share a compute unit. Strided signals need several rows in one.
        longest = 256 if any(each.is_interleaved for each in self._ends) else 1024
        modest = not device.is_cpu and self.length <= longest and 1024 in capacities
        capacity = 1024 if modest else capacities[-1]
        wanted = max(min(capacity // 8, 256), WARP) if is_worth_a_build else 256
        return {
            "group_size": 1 if device.is_cpu else group_size_up_to(device, wanted),
            "capacity": capacity,
            "lengths": "fixed" if is_worth_a_build else "any",
        }

    def plan(self, settings: Settings, device: DeviceInfo) -> Plan:
        if not self.output.size:
            return Plan()
        passes = Passes(self.input.dtype.paired, device, settings)
        passes.transform(*self._ends, self.length, self.inverse, self.scale)
        return passes.plan()

    def reference(self, sample: Sample) -> Sequence[Array]:
        signals = widen(sample.inputs[0])
        result: Array
        if self._is_half:
            result = np.fft.irfft(signals if self.inverse else signals.conj(), self.length, norm="forward")
        else:
            result = np.fft.ifft(signals, norm="forward") if self.inverse else np.fft.fft(signals)
        return [self.scale * result[..., : self.output.shape[-1]]]

    def variations(self) -> Sequence[Problem]:
        def resized(count: int, length: int, aligned: bool) -> "FftProblem":
            half = length // 2 + 1
            source = Operand.dense(self.input.dtype, (count, half if self._is_half else length))
            target = Operand.dense(self.output.dtype, (count, half if self.output.shape[-1] < self.length else length))
            return replace(self, input=replace(source, aligned=aligned), output=target, length=length)

        odd = [resized(37, 420, True), resized(3, 9009, False), resized(5, 131, True), resized(300, 1, True)]
        return [*odd, resized(7, 512, False)]

    @property
    def _ends(self) -> tuple[Signals, Signals]:
        return Signals(0, self.input, self._is_half), Signals(1, self.output)

    @property
    def _is_half(self) -> bool:
        return self.output.dtype.kind != "complex"

    @property
    def _count(self) -> int:
        return math.prod(self.output.shape[:-1])

    @property
    def _kind(self) -> str:
        return "to real" if self._is_half else "complex" if self.input.dtype.kind == "complex" else "from real"

    def _capacities(self, device: DeviceInfo) -> tuple[int, ...]:
        fitting = (
            size for size in powers_of_two(64, 4096) if local_bytes(size, self.input.dtype.paired) < device.local_memory
        )
        return tuple(fitting)
