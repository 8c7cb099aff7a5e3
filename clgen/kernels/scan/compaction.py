"""Stream compaction: the places of a mask's true elements. The host needs their number between its two problems."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from clgen.errors import ProblemError
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.layout import Array, Operand, ceil_div
from clgen.ir.plan import Plan
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.contract import Problem, Sample, ShapeClass, random_values
from clgen.kernels.sizing import cooperating_group_sizes, group_size_up_to
from clgen.kernels.space import Grid, Settings, Space

BLOCK = 4096  # elements of the mask, which one work-group takes


def block_counts(length: int) -> Operand:
    return Operand.dense(dtypes.int64, (ceil_div(length, BLOCK),))


@dataclass(frozen=True)
class MaskCountProblem(Problem):
    """The number of true elements in each block of a flat mask."""

    mask: Operand
    counts: Operand

    family = "scan"
    template_folders = ("compaction",)
    kernel = "count"

    def __post_init__(self) -> None:
        if self.mask.dtype is not dtypes.bool_ or len(self.mask.shape) != 1:
            raise ProblemError(f"compaction takes a flat mask of bool, not {self.mask.dtype}{self.mask.shape}")
        if (self.counts.dtype, self.counts.shape) != (dtypes.int64, block_counts(self.mask.size).shape):
            raise ProblemError(f"compaction needs one int64 for each {BLOCK} elements of its mask")

    @classmethod
    def of(cls, mask: Operand) -> Self:
        return cls(mask, block_counts(mask.size))

    @property
    def inputs(self) -> tuple[Operand, ...]:
        return (self.mask,)

    @property
    def outputs(self) -> tuple[Operand, ...]:
        return (self.counts,)

    def describe(self) -> str:
        return f"{self.kernel} a mask of {self.mask.size}"

    def shape_class(self) -> ShapeClass:
        return ShapeClass(f"{self.kernel} mask", (max(self.mask.size, 1),))

    def space(self, device: DeviceInfo) -> Space:
        return Space(Grid({"group_size": cooperating_group_sizes(device)}))

    def default(self, device: DeviceInfo) -> Settings:
        return {"group_size": 1 if device.is_cpu else group_size_up_to(device, 256)}

    def plan(self, settings: Settings, device: DeviceInfo) -> Plan:
        if not self.mask.size or not self.outputs[0].size:
            return Plan()
        operands = dict(zip(("mask", "counts", "places"), (*self.inputs, *self.outputs), strict=False))
        kernel = KernelBuilder(f"{self.kernel}_mask", device, list(operands.values()))
        kernel.operands(operands, len(self.inputs))
        for name, operand in operands.items():
            kernel.size(f"{name}_length", operand.size)
            kernel.size(f"{name}_step", operand.strides[0])
        template, group_size = f"compaction/{self.kernel}.mako", int(settings["group_size"])
        return Plan((kernel.launch(template, self.counts.size, group_size, block=BLOCK),))

    def reference(self, sample: Sample) -> Sequence[Array]:
        return [np.bincount(np.flatnonzero(sample.inputs[0]) // BLOCK, minlength=self.counts.size)]

    def variations(self) -> Sequence[Problem]:
        masks = (self.mask.resized((length,), length == BLOCK) for length in (1, 300, BLOCK, 3 * BLOCK + 5))
        return list(map(self.of, masks))


@dataclass(frozen=True)
class CompactionProblem(MaskCountProblem):
    """`counts` holds their running totals. `places` gets as many as fit it, and keeps what lies beyond the last."""

    places: Operand

    kernel = "compact"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.places.dtype is not dtypes.int64 or len(self.places.shape) != 1:
            raise ProblemError(f"the places of a mask are flat and int64, not {self.places.dtype}{self.places.shape}")

    @classmethod
    def of(cls, mask: Operand) -> Self:
        return cls(mask, block_counts(mask.size), Operand.dense(dtypes.int64, (ceil_div(mask.size, 2),)))

    @property
    def inputs(self) -> tuple[Operand, ...]:
        return self.mask, self.counts

    @property
    def outputs(self) -> tuple[Operand, ...]:
        return (self.places,)

    def sample(self, generator: np.random.Generator) -> Sample:
        mask = random_values(dtypes.bool_, self.mask.shape, generator)
        totals = np.cumsum(super().reference(Sample([mask]))[0])
        return Sample([mask, totals], updated={0: np.full(self.places.shape, -1)})

    def reference(self, sample: Sample) -> Sequence[Array]:
        found = np.flatnonzero(sample.inputs[0])[: self.places.size]
        return [np.concatenate([found, sample.updated[0][found.size :]])]
