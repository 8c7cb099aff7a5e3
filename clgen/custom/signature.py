"""A kernel's signature, such as `scale(T x[*rows, n], float factor) -> T y[*rows, n]`, and matching a call to it."""

import ast
import keyword
import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from clgen.errors import ProblemError
from clgen.ir import dtypes
from clgen.ir.dtypes import DType

_NAME = r"[A-Za-z][A-Za-z0-9_]*"
_SIGNATURE = re.compile(rf"\s*({_NAME})\s*\((.*?)\)\s*->(.+)", re.DOTALL)
_PARAMETER = re.compile(rf"\s*({_NAME})\s+({_NAME})\s*(?:\[([^\[\]]*)\])?\s*")
_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^\[]*\])")
_EXAMPLE = "scale(float x[rows, columns], float factor) -> float y[rows, columns]"
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}
_TYPES = (
    {dtype.name: dtype for dtype in dtypes.ALL}
    | {dtype.c_type: dtype for dtype in (*dtypes.INTEGERS, dtypes.float32, dtypes.float64)}
    | {"half": dtypes.float16}
)
_TYPE_NAMES = ", ".join(_TYPES)

# The dimensions that each size stands for: one, or any number for a starred size.
Extents = Mapping[str, tuple[Any, ...]]


@dataclass(frozen=True)
class Parameter:
    """An array, or a scalar if it has no `dimensions`."""

    type: str
    name: str
    dimensions: tuple[str, ...] | None

    def __str__(self) -> str:
        return f"{self.type} {self.name}" + ("" if self.dimensions is None else f"[{', '.join(self.dimensions)}]")

    def dtype(self, types: Mapping[str, DType]) -> DType:
        return _TYPES.get(self.type) or types[self.type]

    def shape(self, extents: Extents) -> tuple[Any, ...]:
        """The sizes may be symbolic, as they are under `torch.compile`."""
        shape: list[Any] = []
        for dimension in self.dimensions or ():
            if dimension.startswith("*"):
                shape += extents[dimension[1:]]
                continue
            try:
                size = _evaluate(ast.parse(dimension, mode="eval").body, extents)
            except ZeroDivisionError:
                raise ProblemError(f"`{self}` has no shape: {dimension} divides by zero") from None
            if size < 0:
                raise ProblemError(f"`{self}` has no shape: {dimension} is {size}")
            shape.append(size)
        return tuple(shape)


class Signature:
    def __init__(self, text: str) -> None:
        if not isinstance(text, str) or not (match := _SIGNATURE.fullmatch(text)):
            raise ProblemError(f"A signature looks like {_EXAMPLE!r}, not {text!r:.200}")
        self.name = match[1]
        self.parameters, self.outputs = _parse_list(match[2]), _parse_list(match[3])
        self.inputs = tuple(each for each in self.parameters if each.dimensions is not None)
        self.scalars = tuple(each for each in self.parameters if each.dimensions is None)
        dimensions = (dimension.lstrip("*") for each in self.inputs for dimension in each.dimensions or ())
        self.size_names = tuple(dict.fromkeys(filter(str.isidentifier, dimensions)))
        self.type_names = tuple(dict.fromkeys(each.type for each in self.inputs if each.type not in _TYPES))
        self.names = (*(each.name for each in (*self.parameters, *self.outputs)), *self.size_names, *self.type_names)
        self._check()

    def __str__(self) -> str:
        return f"{self.name}({', '.join(map(str, self.parameters))}) -> {', '.join(map(str, self.outputs))}"

    def match_types(self, given: Sequence[DType]) -> dict[str, DType]:
        """The dtype that each type variable stands for, given those of the inputs."""
        types: dict[str, DType] = {}
        for parameter, dtype in zip(self.inputs, given, strict=True):
            if parameter.type in self.type_names:
                types.setdefault(parameter.type, dtype)
            if (wanted := parameter.dtype(types)) is not dtype:
                first = next(each.name for each in self.inputs if each.type == parameter.type)
                reason = f", as {first} is" if parameter.type in types else ""
                raise ProblemError(f"{self.name}: {parameter.name} must be {wanted}{reason}, not {dtype}")
        return types

    def match_shapes(self, shapes: Sequence[Sequence[Any]]) -> Extents:
        extents: dict[str, tuple[Any, ...]] = {}
        origins: dict[str, str] = {}
        for parameter, shape in zip(self.inputs, map(tuple, shapes), strict=True):
            dimensions = parameter.dimensions or ()
            spare = len(shape) - len(dimensions)
            complaint = f"{self.name}: the shape {{}} does not fit `{parameter}`"
            if spare < -1 or (spare and not any(dimension.startswith("*") for dimension in dimensions)):
                raise ProblemError(f"{complaint.format(shape)}: the number of dimensions differs")
            rest = shape
            for dimension in dimensions:
                count, name = 1 + spare * dimension.startswith("*"), dimension.lstrip("*")
                found, rest = rest[:count], rest[count:]
                origins.setdefault(name, parameter.name)
                if name.isdecimal():
                    if found != (int(name),):
                        raise ProblemError(complaint.format(shape))
                elif extents.setdefault(name, found) != found:
                    known = extents[name] if dimension.startswith("*") else extents[name][0]
                    raise ProblemError(f"{complaint.format(shape)}: {name} is {known} in {origins[name]}")
        return extents

    def _check(self) -> None:
        if not self.inputs or not self.outputs:
            raise ProblemError(f"{self.name} needs at least one input array and one output, as in {_EXAMPLE!r}")
        for name in self.names:
            if self.names.count(name) > 1:
                raise ProblemError(f"{self.name} uses the name {name} for two things")
            if keyword.iskeyword(name):
                raise ProblemError(f"{self.name} cannot use the name {name}, which is a Python keyword")
        for each in (*self.parameters, *self.outputs):
            if each.type not in _TYPES and not (each.type.isupper() and each.type in self.type_names):
                raise ProblemError(
                    f"`{each}` has an unknown type. Use one of {_TYPE_NAMES}, "
                    "or a capital letter that an input array has too"
                )
        for each in self.inputs:
            dimensions = each.dimensions or ()
            is_plain = all(re.fullmatch(rf"\*?{_NAME}|0|[1-9][0-9]*", dimension) for dimension in dimensions)
            if not is_plain or sum(dimension.startswith("*") for dimension in dimensions) > 1:
                raise ProblemError(f"`{each}`: an input's dimensions are names or numbers, with at most one *name")
        for each in self.outputs:
            if each.dimensions is None:
                raise ProblemError(f"`{each}`: an output is an array; write `{each}[]` for a single value")
            for dimension in each.dimensions:
                if dimension.removeprefix("*") not in self.size_names and not self._is_arithmetic(dimension):
                    raise ProblemError(
                        f"`{each}`: {dimension!r} must be made of whole numbers, + - * // "
                        f"and the inputs' sizes ({', '.join(self.size_names)})"
                    )

    def _is_arithmetic(self, dimension: str) -> bool:
        try:
            nodes = list(ast.walk(ast.parse(dimension, mode="eval").body))
        except (SyntaxError, ValueError):
            return False
        return all(
            type(node) in (ast.BinOp, ast.Load, *_ARITHMETIC)
            or (isinstance(node, ast.Name) and node.id in self.size_names)
            or (isinstance(node, ast.Constant) and type(node.value) is int)
            for node in nodes
        )


def _parse_list(text: str) -> tuple[Parameter, ...]:
    parameters = []
    for piece in filter(str.strip, _COMMA_OUTSIDE_BRACKETS.split(text)):
        if not (match := _PARAMETER.fullmatch(piece)):
            raise ProblemError(f"Cannot read {piece.strip()!r}: write `float x[rows, columns]` or `float factor`")
        dimensions = None if match[3] is None else tuple(filter(None, map(str.strip, match[3].split(","))))
        parameters.append(Parameter(match[1], match[2], dimensions))
    return tuple(parameters)


def _evaluate(node: ast.expr, extents: Extents) -> Any:
    if isinstance(node, ast.BinOp):
        return _ARITHMETIC[type(node.op)](_evaluate(node.left, extents), _evaluate(node.right, extents))
    return math.prod(extents[node.id]) if isinstance(node, ast.Name) else ast.literal_eval(node)
