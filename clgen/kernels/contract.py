"""The contract of every kernel family. The tuner, the command line and the template tests know nothing else."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from clgen import rendering
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import ALL, DType, Number
from clgen.ir.expressions.evaluation import convert
from clgen.ir.layout import Array, Operand
from clgen.ir.plan import Plan
from clgen.kernels.space import Settings, Space

_LARGE_SIDE, _LARGE = 2048, 2**22  # beyond these, a side and a whole problem run alike


@dataclass(frozen=True)
class Sample:
    """Host values for one call. `updated` holds, by index, the first contents of outputs that are updated in place."""

    inputs: Sequence[Array]
    scalars: Sequence[Number] = ()
    updated: Mapping[int, Array] = field(default_factory=dict)

    def leaves(self, first_input: int = 0) -> dict[str, Any]:
        """Values for the leaves of expressions whose `element(0)` is input `first_input`."""
        elements = {f"element{index}": values for index, values in enumerate(self.inputs[first_input:])}
        return elements | {f"scalar{index}": value for index, value in enumerate(self.scalars)}


@dataclass(frozen=True)
class ShapeClass:
    """Problems of one `variant` run well on the same settings when their `sizes` are near each other."""

    variant: str
    sizes: tuple[int, ...]


class Problem(ABC):
    """One computation with its dtypes, shapes and strides, but no data.

    Subclasses are frozen dataclasses that refuse impossible fields with a ProblemError. A field is a number, a
    string from a fixed set, a DType, an Operand, an Expression, None or a tuple of these, so that a problem can
    be recorded as text. `inputs` and `outputs`, as fields or properties, are in the order of a call's addresses.
    """

    family: ClassVar[str]
    template_folders: ClassVar[tuple[str, ...]]
    borrowing_factor: ClassVar[float] = 8  # by how much a neighbour's sides may differ

    if TYPE_CHECKING:  # at run time a property here would stand in the way of a subclass's field

        @property
        def inputs(self) -> tuple[Operand, ...]: ...

        @property
        def outputs(self) -> tuple[Operand, ...]: ...

    @property
    def scalars(self) -> tuple[DType, ...]:
        """The dtypes of the numbers given with each call."""
        return ()

    @property
    def main_dtype(self) -> DType:
        """The dtype that results are filed under."""
        return (self.inputs or self.outputs)[0].dtype

    @property
    def template_hash(self) -> str:
        return rendering.template_hash(self.template_folders)

    @abstractmethod
    def describe(self) -> str:
        """A few words for tables, without the family and the dtype."""

    def title(self) -> str:
        """For messages."""
        return f"{self.family} {self.main_dtype} {self.describe()}"

    @abstractmethod
    def shape_class(self) -> ShapeClass: ...

    @classmethod
    def can_borrow(cls, own: Sequence[int], sizes: Sequence[int]) -> bool:
        """Whether the winner of a problem of this class with those `sizes` is a better guess than the default.

        A default follows the sizes, and settings that won on a small problem leave the device idle on a large one.
        """
        for theirs, ours in zip(sizes, own, strict=True):
            if theirs != ours and _factor(theirs, ours, _LARGE_SIDE) >= cls.borrowing_factor:
                return False
        return _factor(math.prod(sizes), math.prod(own), _LARGE) < 16

    def borrowed(self, settings: Settings, device: DeviceInfo) -> Settings | None:
        """Settings that won on another problem of its class, fitted to this one. None if the default is better."""
        return settings if self.allows(settings, device) else None

    def gain_kept(self, settings: Settings, sizes: Sequence[int], device: DeviceInfo) -> float:
        """What to expect here of the gain over the default that allowed settings had at far `sizes`, as a factor."""
        return 0.0

    def slowdown(self, settings: Settings, best: Settings, device: DeviceInfo) -> float:
        """At least how many times as long as `best` the settings should take, where that is known without a build."""
        return 0.0

    @abstractmethod
    def space(self, device: DeviceInfo) -> Space:
        """All valid settings. They should depend little on sizes, so that a winner carries over to near problems."""

    def allows(self, settings: Settings, device: DeviceInfo) -> bool:
        return settings in self.space(device)

    @abstractmethod
    def default(self, device: DeviceInfo) -> Settings:
        """Good settings from the space, whatever the device's limits."""

    @abstractmethod
    def plan(self, settings: Settings, device: DeviceInfo) -> Plan:
        """The launches, for settings from the space."""

    def sample(self, generator: np.random.Generator) -> Sample:
        """Valid random arguments, for which the result is well conditioned."""
        inputs = [random_values(operand.dtype, operand.shape, generator) for operand in self.inputs]
        return Sample(inputs, [random_scalar(dtype, generator) for dtype in self.scalars])

    @abstractmethod
    def reference(self, sample: Sample) -> Sequence[Array]:
        """The outputs, from numpy alone. They are broadcast and rounded to the outputs' shapes and dtypes later."""

    @abstractmethod
    def variations(self) -> Sequence["Problem"]:
        """Small relatives with odd, non-square, offset and tiny shapes, on which a winner is checked again."""

    @property
    def flops(self) -> int:
        return sum(operand.size for operand in self.outputs)

    @property
    def bytes(self) -> int:
        """The least memory traffic: every input read once and every output written once."""
        return sum(operand.bytes for operand in (*self.inputs, *self.outputs))

    @property
    def roundings(self) -> float:
        """The error allowed, in epsilons of the compute dtype times the largest expected value."""
        return 32


@dataclass(frozen=True)
class Family:
    """What a family offers beyond single problems."""

    name: str
    problem_types: tuple[type[Problem], ...]
    # Small, awkward problems by the name of their operator, the most typical first.
    examples: Callable[[DType], Mapping[str, Problem]]
    # What `clgen tune` works on when it is given no workload, sized for the device, the most important first.
    workloads: Callable[[DType, DeviceInfo], Sequence[Problem]]
    dtypes: tuple[DType, ...] = ALL


def _factor(first: int, second: int, largest: int) -> float:
    first, second = min(first or 1, largest), min(second or 1, largest)
    return max(first / second, second / first)


def random_values(dtype: DType, shape: Sequence[int], generator: np.random.Generator) -> Array:
    """Normal floats, fair booleans, or integers that are small enough to repeat."""
    if dtype.kind == "bool":
        return generator.integers(0, 2, shape, dtype=np.bool_)
    if dtype.is_integer:
        return generator.integers(-9 if dtype.kind == "signed" else 0, 10, shape, dtype=dtype.numpy)
    if dtype.kind == "complex":
        return convert(random_values(dtype.real, shape, generator) + 1j * generator.standard_normal(shape), dtype)
    return convert(generator.standard_normal(tuple(shape), dtype=dtype.compute.numpy), dtype)


def random_scalar(dtype: DType, generator: np.random.Generator) -> Number:
    """A number that neither erases nor swamps what it multiplies."""
    return dtype.convert(generator.uniform(0.5, 0.9) if dtype.is_inexact else generator.integers(1, 4))
