"""Several independent products in one launch, such as the projections of one token onto queries, keys and values."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from clgen.errors import ProblemError
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.layout import Array, Operand
from clgen.ir.plan import Plan
from clgen.kernels.composition import moved, side_by_side
from clgen.kernels.contract import Problem, Sample, ShapeClass
from clgen.kernels.gemm.problem import GemmProblem
from clgen.kernels.space import Settings, Space


@dataclass(frozen=True)
class SideBySideProblem(Problem):
    """The inputs are those of each product in turn, and likewise the outputs and the scalars.

    Settings are the first product's, and serve the others where they can. Those with one kernel share a launch.
    """

    products: tuple[GemmProblem, ...]

    family = "gemm"
    template_folders = GemmProblem.template_folders
    borrowing_factor = GemmProblem.borrowing_factor

    def __post_init__(self) -> None:
        if not self.products or not all(product.has_few_vectors for product in self.products):
            raise ProblemError("products that run side by side are at least one, and each has only a few vectors")

    @property
    def inputs(self) -> tuple[Operand, ...]:
        return tuple(operand for product in self.products for operand in product.inputs)

    @property
    def outputs(self) -> tuple[Operand, ...]:
        return tuple(product.output for product in self.products)

    @property
    def scalars(self) -> tuple[DType, ...]:
        return tuple(dtype for product in self.products for dtype in product.scalars)

    @property
    def main_dtype(self) -> DType:
        return self.products[0].main_dtype

    @property
    def flops(self) -> int:
        return sum(product.flops for product in self.products)

    @property
    def roundings(self) -> float:
        return max(product.roundings for product in self.products)

    def describe(self) -> str:
        return f"{self.products[0].describe()} beside {len(self.products) - 1}"

    def shape_class(self) -> ShapeClass:
        first = self.products[0].shape_class()
        return ShapeClass(f"{first.variant} beside {len(self.products) - 1}", first.sizes)

    def borrowed(self, settings: Settings, device: DeviceInfo) -> Settings | None:
        fitted = self.products[0].borrowed(settings, device)
        for product in self.products[1:]:
            if fitted and product.allows(fitted, device):
                fitted = product.borrowed(fitted, device)
        return fitted

    def gain_kept(self, settings: Settings, sizes: Sequence[int], device: DeviceInfo) -> float:
        return self.products[0].gain_kept(settings, sizes, device)

    def space(self, device: DeviceInfo) -> Space:
        return self.products[0].space(device)

    def default(self, device: DeviceInfo) -> Settings:
        return self.products[0].default(device)

    def plan(self, settings: Settings, device: DeviceInfo) -> Plan:
        stages, scratch = [], list[int]()
        first_output = len(self.inputs)
        for at, (product, inputs, scalars) in enumerate(self._ranges()):
            plan = product.plan(
                settings if product.allows(settings, device) else product.default(device.portable()), device
            )
            first = first_output + len(self.products) + len(scratch)
            slots = [
                *range(inputs.start, inputs.stop),
                first_output + at,
                *range(first, first + len(plan.scratch_bytes)),
            ]
            stages.append(moved(plan, slots, scalars.start))
            scratch += plan.scratch_bytes
        rounds = ([launch for launch in stage if launch] for stage in itertools.zip_longest(*stages))
        return Plan(tuple(launch for each in rounds for launch in side_by_side(each, device)), tuple(scratch))

    def reference(self, sample: Sample) -> Sequence[Array]:
        return [
            product.reference(Sample(sample.inputs[inputs], sample.scalars[scalars]))[0]
            for product, inputs, scalars in self._ranges()
        ]

    def variations(self) -> Sequence[Problem]:
        relatives = zip(*(product.variations() for product in self.products), strict=True)
        return list(map(SideBySideProblem, relatives))

    def _ranges(self) -> Iterator[tuple[GemmProblem, slice, slice]]:
        """Each product, with the places of its inputs and of its scalars."""
        slot = scalar = 0
        for product in self.products:
            ends = slot + len(product.inputs), scalar + len(product.scalars)
            yield product, slice(slot, ends[0]), slice(scalar, ends[1])
            slot, scalar = ends
