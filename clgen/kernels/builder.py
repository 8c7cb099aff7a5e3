"""Builds a kernel's signature and its launch's arguments together, so that the two cannot disagree."""

import re
import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from mako.template import Template

from clgen import rendering
from clgen.errors import DeviceLimitError, UnsupportedError
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType, Number
from clgen.ir.expressions import generate
from clgen.ir.layout import Axis, Operand
from clgen.ir.plan import Argument, Constant, FaultFlag, Launch, Pointer, Scalar, Source
from clgen.ir.symbolic import opaque
from clgen.kernels import vectors
from clgen.kernels.gathering import gather

# Positions run past the end by up to a group's share of the work, and must not overflow there.
NARROW_INDEX_LIMIT = 2**31 - 2**24

_FLOAT64 = re.compile(r"\bdouble\d*\b")
_GENERIC_RANK = 4
_pack = opaque(DType.pack)
PARAMETER_BYTES = 4096  # the most that is used, whatever a device allows


class KernelBuilder:
    """Declares parameters, from Python or from the template, and renders the kernel around the template's body.

    Templates see the builder as `kernel`, and `group_size`, `generate` and `vectors` beside their own context.
    `index_t` is 32 bits wide unless an operand, or one of the other `extents` that the kernel counts to, needs 64.
    """

    def __init__(self, name: str, device: DeviceInfo, operands: Sequence[Operand], *extents: int) -> None:
        self.name, self.device = f"clgen_{name}", device
        extents += tuple(extent for operand in operands for extent in (operand.span, operand.size))
        self.index_dtype = dtypes.int32 if all(extent < NARROW_INDEX_LIMIT for extent in extents) else dtypes.int64
        self._parameters: dict[str, tuple[str, Argument]] = {}
        self._unshifted: set[str] = set()
        self._tables: list[str] = []
        self._words: dict[str, tuple[str, Any]] = {}  # the constants that are 32-bit integers

    def input(self, name: str, slot: int, dtype: DType) -> str:
        """A pointer to the first element of the operand or scratch buffer in `slot`."""
        declaration = f"__global const {dtype.storage_type} *{name}, const ulong {name}_offset"
        return self._declare(name, declaration, Pointer(slot, dtype.itemsize))

    def output(self, name: str, slot: int, dtype: DType) -> str:
        declaration = f"__global {dtype.storage_type} *{name}, const ulong {name}_offset"
        return self._declare(name, declaration, Pointer(slot, dtype.itemsize))

    def operands(self, operands: Mapping[str, Operand], input_count: int) -> None:
        """A call's operands by name, in the order of its addresses."""
        for slot, (name, operand) in enumerate(operands.items()):
            (self.input if slot < input_count else self.output)(name, slot, operand.dtype)

    def unshifted(self, name: str, slot: int | None, dtype: DType, is_output: bool) -> None:
        """A buffer to which the template itself adds `{name}_offset`. With no slot it is null."""
        self._unshifted.add(name)
        pointer, offset = f"__global {'const ' * (not is_output)}{dtype.storage_type} *{name}", f"{name}_offset"
        if slot is None:
            self._declare(name, pointer, Constant(struct.pack("P", 0)))
            self.constant(offset, 0, dtypes.uint64)
        else:
            self._declare(name, f"{pointer},\nconst ulong {offset}", Pointer(slot, dtype.itemsize))

    def scalar(self, name: str, index: int, dtype: DType) -> str:
        return self._declare(name, f"const {dtype.c_type} {name}", Scalar(index, dtype.pack))

    def scalars(self, scalar_dtypes: Sequence[DType]) -> None:
        """All of a call's scalars, under the names that expressions use."""
        for index, dtype in enumerate(scalar_dtypes):
            self.scalar(f"scalar{index}", index, dtype)

    def constant(self, name: str, value: Number, dtype: DType) -> str:
        return self._constant(name, dtype.c_type, value, dtype)

    def table(self, name: str, values: Sequence[Number], dtype: DType) -> str:
        """An array in constant memory, which is part of the source."""
        listed = ", ".join(map(dtype.literal, values))
        self._tables.append(f"__constant {dtype.c_type} {name}[{len(values)}] = {{{listed}}};")
        return name

    def size(self, name: str, value: int) -> str:
        """A size, stride or offset."""
        return self._constant(name, "index_t", value, self.index_dtype)

    def fault(self, message: str, *sizes: int, name: str = "fault") -> str:
        """A statement that makes the host raise IndexError at its next read. Sizes stand for `{}` in the message."""
        self._declare(name, f"__global uint *{name}_word, const uint {name}_code", FaultFlag(message, sizes))
        return f"*{name}_word = {name}_code;"

    def divide(self, position: str, name: str, value: int) -> str:
        """C for a non-negative `position` over the size `name`, which is declared with `value`."""
        value = value or 1
        self.size(name, value)
        if self.index_dtype is dtypes.int64:
            return f"(({position}) / {name})"
        shift = (value - 1).bit_length()
        self.constant(f"{name}_multiplier", 2**32 * (2**shift - value) // value + 1, dtypes.uint32)
        self.constant(f"{name}_shift", shift, dtypes.int32)
        return f"{dtypes.int32.function('quotient')}({position}, {name}_multiplier, {name}_shift)"

    def walk(self, name: str, axes: Sequence[Axis], generic: bool = False) -> "Walk":
        return Walk(self, name, axes, generic)

    def launch(
        self, template: str | Template, groups: int, group_size: int, *, preamble: str = "", **context: Any
    ) -> Launch:
        """Groups lie along one axis only, because some drivers allow few along the others.

        `preamble` is C that goes before the kernel.
        """
        body = rendering.render(
            template, kernel=self, group_size=group_size, generate=generate, vectors=vectors, **context
        )
        functions = self._tables + rendering.functions_called_by(preamble + body) + ([preamble] if preamble else [])
        gathered = gather(self._words)
        parameters = gathered.parameters + [
            each for name, each in self._parameters.items() if name not in gathered.names
        ]
        declarations = [declaration for declaration, _ in parameters]
        uses_float64 = any(_FLOAT64.search(code) for code in (body, *functions, *declarations))
        if uses_float64 and not self.device.has_float64:
            raise UnsupportedError(f"{self.device.name} has no float64 (cl_khr_fp64); use float32 or complex64")
        if parameter_bytes(argument for _, argument in self._parameters.values()) > (
            limit := parameter_limit(self.device)
        ):
            raise DeviceLimitError(f"{self.name} has too many operands for {limit} bytes of parameters")
        text = rendering.render(
            "kernel.mako",
            name=self.name,
            uses_float64=uses_float64,
            index_dtype=self.index_dtype,
            functions=functions,
            pins_group_size=self.device.pins_group_size,
            group_size=group_size,
            parameters=",\n".join(declarations),
            pointers=[
                name
                for name, (_, argument) in self._parameters.items()
                if isinstance(argument, Pointer) and name not in self._unshifted
            ],
            body=gathered.definitions + body,
        )
        arguments = tuple(argument for _, argument in parameters)
        return Launch(Source(self.name, rendering.indent(text)), arguments, (groups,), group_size)

    def _constant(self, name: str, c_type: str, value: Number, dtype: DType) -> str:
        packed = _pack(dtype, value)
        if dtype in (dtypes.int32, dtypes.uint32):
            self._words[name] = c_type, value
        return self._declare(name, f"const {c_type} {name}", Constant(packed))

    def _declare(self, name: str, declaration: str, argument: Argument) -> str:
        declared = self._parameters.setdefault(name, (declaration, argument))
        assert declared == (declaration, argument), f"{self.name} declares {name} in two ways"
        return name


def parameter_limit(device: DeviceInfo) -> int:
    """A CPU runtime passes them in memory, and takes more than the 1,024 bytes that PoCL reports."""
    return PARAMETER_BYTES if device.is_cpu else min(device.parameter_bytes, PARAMETER_BYTES)


def parameter_bytes(arguments: Iterable[Argument]) -> int:
    return sum(16 if each.has_buffer else each.value_bytes for each in arguments)


class Walk:
    """C that turns a position along some axes into the offset of each view.

    The code depends on the number of axes and on which strides are 0 or 1. A `generic` walk depends on neither,
    up to four axes, so that small problems of every layout share one build.
    """

    def __init__(self, kernel: KernelBuilder, name: str, axes: Sequence[Axis], generic: bool) -> None:
        self._kernel, self._name, self._generic = kernel, name, generic
        self.axes = [Axis(1, {})] * (-len(axes) % _GENERIC_RANK if generic else 0) + list(axes)

    def locate(self, position: str) -> str:
        """Declares the coordinates of `position`, for the `offset`s that follow in the same block."""
        lines = []
        for index in range(len(self.axes) - 1, 0, -1):
            size, rest = f"{self._name}_size{index}", f"{self._name}_rest{index}"
            lines.append(f"const index_t {rest} = {self._kernel.divide(position, size, self.axes[index].size)};")
            lines.append(f"const index_t {self.coordinate(index)} = ({position}) - {rest} * {size};")
            position = rest
        return "\n".join([*lines, f"const index_t {self.coordinate(0)} = {position};"])

    def coordinate(self, index: int) -> str:
        return f"{self._name}_at{index}"

    def offset(self, view: str) -> str:
        terms = []
        for index, axis in enumerate(self.axes):
            stride, coordinate = axis.stride(view), self.coordinate(index)
            if self._generic or stride not in (0, 1):
                terms.append(f"{coordinate} * {self._kernel.size(f'{view}_{self._name}_stride{index}', stride)}")
            elif stride:
                terms.append(coordinate)
        return " + ".join(terms) or "0"
