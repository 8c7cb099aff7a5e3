"""A user's kernel at given dtypes and sizes, as a problem of the family contract."""

import contextlib
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from clgen.custom.definition import Definition
from clgen.custom.signature import Parameter
from clgen.errors import ProblemError
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType, Number
from clgen.ir.layout import Array, Operand, ceil_div
from clgen.ir.plan import Plan
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.contract import Problem, Sample, ShapeClass, random_values
from clgen.kernels.space import Grid, Settings, Space, in_order

ROUNDINGS = 128
# What the sizes shrink to in turn: odd, tiny, and ragged multiples of 16 for kernels that allow only whole vectors.
_VARIED_SIZES = ((37, 301, 19, 7, 5, 3), (1,), (48, 80, 16))
_LONG_SIZE = 1031  # past any work-group, so that a first call on a tiny array proves something
_LARGEST_VARIATION = 2**24  # bytes


@dataclass(frozen=True)
class CustomProblem(Problem):
    """`types` and `sizes` follow the signature's type and size names. A starred size is one dimension here."""

    definition: Definition
    types: tuple[DType, ...]
    sizes: tuple[int, ...]
    # Only the user knows which values make sense, so checks borrow those of a real call.
    sample_scalars: tuple[Number, ...] = field(compare=False, repr=False)

    family = "custom"
    template_folders = ()

    @cached_property
    def inputs(self) -> tuple[Operand, ...]:
        return tuple(map(self._operand, self.definition.signature.inputs))

    @cached_property
    def outputs(self) -> tuple[Operand, ...]:
        return tuple(map(self._operand, self.definition.signature.outputs))

    @property
    def scalars(self) -> tuple[DType, ...]:
        return tuple(each.dtype(self._named_types) for each in self.definition.signature.scalars)

    @property
    def has_empty_array(self) -> bool:
        return not all(operand.size for operand in (*self.inputs, *self.outputs))

    @property
    def template_hash(self) -> str:
        return self.definition.hash

    @property
    def flops(self) -> int:
        return int(self.definition.flops(self._named_sizes)) if self.definition.flops else super().flops

    @property
    def roundings(self) -> float:
        epsilon = max(operand.dtype.compute.epsilon for operand in (*self.inputs, *self.outputs))
        return ROUNDINGS if self.definition.tolerance is None or not epsilon else self.definition.tolerance / epsilon

    def describe(self) -> str:
        return " ".join([self.definition.name, *(f"{name}={size}" for name, size in self._named_sizes.items())])

    def shape_class(self) -> ShapeClass:
        # With the hash in the variant, no winner of an edited or unrelated kernel of this name is ever offered.
        return ShapeClass(" ".join(map(repr, (self.definition, *self.types))), self.sizes or (1,))

    def space(self, device: DeviceInfo) -> Space:
        knobs = self.definition.knobs
        ordered = {knob: in_order(values) for knob, values in knobs.items()}
        return Space(Grid(ordered, lambda settings: self._allows(settings, device)))

    def default(self, device: DeviceInfo) -> Settings:
        for settings in Grid(self.definition.knobs, lambda settings: self._allows(settings, device)):
            return settings
        raise ProblemError(
            f"{self.describe()}: no settings meet the constraints on {device.name}, "
            f"with work-groups of at most {device.max_group_size}"
        )

    def plan(self, settings: Settings, device: DeviceInfo) -> Plan:
        if not any(operand.size for operand in self.outputs):
            return Plan()
        signature, group_size = self.definition.signature, int(settings["group_size"])
        first, *others = self._global_size(settings, device)
        kernel = KernelBuilder(signature.name, device, (*self.inputs, *self.outputs), first, *others, *self.sizes)
        arrays = {each.name: each.dtype(self._named_types) for each in (*signature.inputs, *signature.outputs)}
        for slot, (name, dtype) in enumerate(arrays.items()):
            (kernel.input if slot < len(self.inputs) else kernel.output)(name, slot, dtype)
        for index, (each, dtype) in enumerate(zip(signature.scalars, self.scalars, strict=True)):
            kernel.scalar(each.name, index, dtype)
        for name, size in self._named_sizes.items():
            kernel.size(name, size)
        c_types = {name: dtype.c_type for name, dtype in self._named_types.items()}
        functions, body = self.definition.template.render({**settings, **c_types, "device": device})
        preamble = "".join(f"typedef {c_type} {name};\n" for name, c_type in c_types.items()) + functions
        groups = ceil_div(first, group_size)
        launch = kernel.launch("custom/body.mako", groups, group_size, preamble=preamble, arrays=arrays, body=body)
        return Plan((replace(launch, groups=(groups, *others)),))

    def sample(self, generator: np.random.Generator) -> Sample:
        inputs = []
        for each, operand in zip(self.definition.signature.inputs, self.inputs, strict=True):
            if make := self.definition.samples.get(each.name):
                inputs.append(_fitted(make({**self._named_sizes, "generator": generator}), operand, make.role))
            else:
                inputs.append(random_values(operand.dtype, operand.shape, generator))
        return Sample(inputs, self.sample_scalars)

    def reference(self, sample: Sample) -> Sequence[Array]:
        signature = self.definition.signature
        arrays = (_precise(values, operand.dtype) for values, operand in zip(sample.inputs, self.inputs, strict=True))
        scalars = (dtype.convert(value) for dtype, value in zip(self.scalars, sample.scalars, strict=True))
        arguments = [next(scalars) if each.dimensions is None else next(arrays) for each in signature.parameters]
        try:
            returned = self.definition.reference(*arguments)
        except Exception as error:
            raise ProblemError(f"{self.describe()}: the reference raised {type(error).__name__}: {error}") from error
        results = returned if isinstance(returned, tuple) else (returned,)
        if len(results) != len(self.outputs):
            wanted = ", ".join(each.name for each in signature.outputs)
            raise ProblemError(f"{self.describe()}: the reference must return {wanted}, but gave {len(results)} values")
        return [
            _fitted(result, operand, f"{self.describe()}: the reference's {each.name}")
            for result, operand, each in zip(results, self.outputs, signature.outputs, strict=True)
        ]

    @classmethod
    def can_borrow(cls, own: Sequence[int], sizes: Sequence[int]) -> bool:
        return True  # the default is only the first of each knob's values

    def variations(self) -> Sequence["CustomProblem"]:
        shrunk = [tuple(map(min, self.sizes, itertools.cycle(limits))) for limits in _VARIED_SIZES]
        short = [min(size, 5) for size in self.sizes]
        stretched = [(*short[:index], _LONG_SIZE, *short[index + 1 :]) for index in range(len(short))]
        found = []
        for sizes in (*shrunk, *stretched):
            varied = replace(self, sizes=sizes)
            with contextlib.suppress(ProblemError):  # an output's size may come out negative
                if varied != self and any(each.size for each in varied.outputs) and varied.bytes <= _LARGEST_VARIATION:
                    found.append(varied)
        return list(dict.fromkeys(found))

    @cached_property
    def _named_types(self) -> dict[str, DType]:
        return dict(zip(self.definition.signature.type_names, self.types, strict=True))

    @cached_property
    def _named_sizes(self) -> dict[str, int]:
        return dict(zip(self.definition.signature.size_names, self.sizes, strict=True))

    def _operand(self, parameter: Parameter) -> Operand:
        extents = {name: (size,) for name, size in self._named_sizes.items()}
        return Operand.dense(parameter.dtype(self._named_types), parameter.shape(extents))

    def _allows(self, settings: Settings, device: DeviceInfo) -> bool:
        constraints = self.definition.constraints
        return int(settings["group_size"]) <= device.max_group_size and (
            constraints is None or bool(constraints({**self._named_sizes, **settings, "device": device}))
        )

    def _global_size(self, settings: Settings, device: DeviceInfo) -> list[int]:
        function = self.definition.global_size
        if function is None:
            return [self.outputs[0].size]
        given = function({**self._named_sizes, **settings, "device": device})
        counts: Sequence[Any] = given if isinstance(given, tuple | list) else [given]
        if not 1 <= len(counts) <= 3 or not all(isinstance(n, Real) and 0 <= float(n) < 2**63 for n in counts):
            raise ProblemError(f"{function.role} must give one to three counts of work-items, not {given!r}")
        return [math.ceil(count) for count in counts]


def _precise(values: Array, dtype: DType) -> Array:
    """A copy, so that a reference may work in place. In double precision, its own rounding does not count."""
    return values.astype({"float": np.float64, "complex": np.complex128}.get(dtype.kind, dtype.numpy))


def _fitted(given: object, operand: Operand, role: str) -> Array:
    values = np.asarray(given)
    if values.dtype.kind in "OSU":
        raise ProblemError(f"{role} must be an array of numbers, not {given!r:.80}")
    if values.shape != operand.shape:
        raise ProblemError(f"{role} has the shape {values.shape}, but the signature says {operand.shape}")
    if (values.dtype.kind == "c" and operand.dtype.kind != "complex") or (
        values.dtype.kind == "f" and not operand.dtype.is_inexact
    ):
        raise ProblemError(f"{role} is {values.dtype}, but the signature says {operand.dtype}")
    return values
