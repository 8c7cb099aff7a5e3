"""What one row of the pointwise table holds, and how it becomes expressions."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import torch
from torch import Tensor

from clgen.ir.dtypes import DType
from clgen.ir.expressions import Expression, apply, constant
from clgen.ir.layout import Shape
from torch_bridge.device.tensors import dtype_of
from torch_bridge.dispatch import Scalar, elementwise_strides, on_cpu

Read = Callable[[Any, DType | None], Expression]


@dataclass(frozen=True)
class Row:
    """An aten operator's meaning. The CPU's operator supplies the result's dtype and the errors.

    `function` takes the schema's arguments in order: tensors and numbers as expressions of one common dtype, and
    everything else as it is. With a keyword-only `dtype` it also gets that dtype, as stored.
    """

    name: str
    function: Callable[..., Any]
    # The common dtype is the result's, or that which the first two operands promote to, or there is none.
    promotion: Literal["result", "operands", "none"] = "result"
    unpromoted: Collection[str] = ()  # arguments that keep their own dtype, such as masks
    rounded: Collection[str] = ()  # numbers that the CPU rounds to a 16-bit common dtype before it uses them
    counts: Collection[str] = ()  # integer arguments that are read as numbers, so that a new value needs no build
    constants: Mapping[str, Collection[float]] = field(default_factory=dict)  # landmarks that get their own kernels
    layout: Callable[[Shape, Sequence[Tensor]], Shape] = elementwise_strides

    def common_dtype(self, arguments: Mapping[str, Any], result: torch.dtype) -> DType:
        if self.promotion == "result":
            return dtype_of(result)
        first, second, *_ = [value for value in arguments.values() if isinstance(value, Tensor | Scalar)] * 2
        return dtype_of(on_cpu(torch.result_type, first, second))

    def express(self, arguments: Mapping[str, Any], common: DType, read: Read) -> tuple[Expression, ...]:
        """An expression for each result. `read` makes the leaf of a tensor or a `Scalar`, as `Leaves.read` does."""
        terms = [self._term(name, value, common, read) for name, value in arguments.items()]
        results = self.function(*terms, **({"dtype": common} if self._wants_dtype else {}))
        return results if isinstance(results, tuple) else (results,)

    @cached_property
    def _wants_dtype(self) -> bool:
        return "dtype" in inspect.signature(self.function).parameters

    def _term(self, name: str, value: Any, common: DType, read: Read) -> Any:
        keeps_dtype = self.promotion == "none" or name in self.unpromoted
        if isinstance(value, Tensor):
            return read(value, None if keeps_dtype else common)
        if name in self.counts:
            return read(value, common)
        if isinstance(value, Constant):
            return constant(value.number if common.is_inexact else common.convert(value.number), common)
        if not isinstance(value, Scalar):
            return value
        if keeps_dtype:
            return read(value, dtype_of(value.dtype or torch.tensor(value.example, device="cpu").dtype))
        return read(value, common).cast(common) if name in self.rounded else read(value, common)


@dataclass(frozen=True)
class Constant:
    """A number that is compiled into the kernel: a default, or one of a row's `constants`."""

    number: Any


def call(name: str) -> Callable[..., Expression]:
    """The element operator `name` as a function."""
    return lambda *operands: apply(name, *operands)


def is_constant(term: Expression, value: float) -> bool:
    return term.operator == "constant" and term.value == value
