"""Problems as JSON values. Their fields' annotations drive both directions, so a new family needs no code here.

Decoding trusts nothing: each value has exactly its annotated type before a checked constructor sees it.
"""

import dataclasses
import enum
import math
import re
import reprlib
import types
import typing
from functools import cache
from numbers import Integral
from typing import Any

from clgen.errors import ProblemError
from clgen.ir import dtypes
from clgen.ir.dtypes import DType, Number
from clgen.ir.expressions import Expression, apply, constant, lookup, walk, where
from clgen.ir.expressions.nodes import LEAVES

MAX_ITEMS = 4096  # of a list, and so of an expression's steps and leaves
MAX_DEPTH = 1024  # of an expression; torch.compile fuses up to 400 operators
INTEGERS = range(-(2**63), 2**63)

_WORD = re.compile(r"[A-Za-z0-9_]{0,64}")
_NOT_FINITE = ("nan", "inf", "-inf")


def encode(value: Any) -> Any:
    if isinstance(value, enum.Enum):
        return value.value
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    if isinstance(value, complex):
        return [encode(value.real), encode(value.imag)]
    if isinstance(value, DType):
        return value.name
    if isinstance(value, Expression):
        return _encode_expression(value)
    if isinstance(value, tuple):
        return [encode(item) for item in value]
    if dataclasses.is_dataclass(value):
        return {field.name: encode(getattr(value, field.name)) for field in dataclasses.fields(value) if field.init}
    raise ProblemError(f"a {type(value).__name__} cannot be recorded")


def decode(kind: Any, value: Any, place: str) -> Any:
    """`value` as the type `kind`. The `ProblemError` for a bad value names its `place`."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        return _decode_union(arguments, value, place)
    if origin is typing.Literal:
        _require(any(type(value) is type(a) and value == a for a in arguments), place, f"one of {arguments}", value)
        return value
    if origin is tuple:
        _require(type(value) is list and len(value) <= MAX_ITEMS, place, f"a list of at most {MAX_ITEMS} items", value)
        kinds = arguments[:1] * len(value) if arguments[-1] is Ellipsis else arguments
        _require(len(kinds) == len(value), place, f"a list of {len(kinds)} items", value)
        return tuple(decode(kinds[at], item, f"{place}[{at}]") for at, item in enumerate(value))
    if kind is DType:
        return dtypes.by_name(decode(str, value, place))
    if kind is Expression:
        return _decode_expression(value, place)
    if isinstance(kind, enum.EnumType):
        return kind(decode(typing.Literal[*(member.value for member in kind)], value, place))  # type: ignore
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return _decode_fields(kind, value, place)
    return _decode_plain(kind, value, place)


def _require(condition: object, place: str, expected: str, value: object) -> None:
    if not condition:
        raise ProblemError(f"{place} must be {expected}, not {reprlib.repr(value)}")


def _decode_plain(kind: Any, value: Any, place: str) -> Any:
    if kind is types.NoneType:
        _require(value is None, place, "null", value)
    elif kind is bool:
        _require(type(value) is bool, place, "true or false", value)
    elif kind is int:
        _require(type(value) is int and value in INTEGERS, place, "an integer of at most 64 bits", value)
    elif kind is float:
        if value in _NOT_FINITE:
            return float(value)
        # An integer stays one: results are filed under a problem's exact spelling.
        _require(type(value) is float or (type(value) is int and value in INTEGERS), place, "a number", value)
    elif kind is complex:
        return complex(*decode(tuple[float, float], value, place))
    elif kind is str:
        _require(type(value) is str and _WORD.fullmatch(value), place, "a name of letters, digits and _", value)
    else:
        raise TypeError(f"{place} is a {kind}, which a problem's field cannot be")
    return value


def _decode_union(kinds: tuple[Any, ...], value: Any, place: str) -> Any:
    objections = []
    for kind in sorted(kinds, key=lambda kind: kind is types.NoneType):
        try:
            return decode(kind, value, place)
        except ProblemError as objection:
            objections.append(objection)
    raise objections[0]


@cache
def _annotations(kind: type) -> dict[str, Any]:
    return typing.get_type_hints(kind)


def _decode_fields(kind: type, value: Any, place: str) -> Any:
    _require(type(value) is dict, place, "an object", value)
    fields = {field.name: field for field in dataclasses.fields(kind) if field.init}
    for name in value:
        if name not in fields:
            raise ProblemError(f"{place} has the unknown field {reprlib.repr(name)}; is the file from a newer clgen?")
    for name, field in fields.items():
        if name not in value and field.default is field.default_factory is dataclasses.MISSING:
            raise ProblemError(f"{place} lacks the field {name!r}")
    return kind(**{name: decode(_annotations(kind)[name], item, f"{place}.{name}") for name, item in value.items()})


def _encode_expression(root: Expression) -> list[list[Any]]:
    """Steps whose last is the result: [leaf, dtype, index], ["constant", dtype, number], ["cast", dtype, step],
    or [operator, step, ...], where a step is the position of an earlier one."""
    positions = {node: position for position, node in enumerate(walk([root]))}
    steps: list[list[Any]] = []
    for node in positions:
        operands = [positions[operand] for operand in node.operands]
        if node.operator == "cast":
            steps.append(["cast", node.value.name, *operands])
        else:
            steps.append([node.operator, *(operands or (node.dtype.name, encode(node.value)))])
    return steps


def _decode_expression(steps: Any, place: str) -> Expression:
    _require(type(steps) is list and 0 < len(steps) <= MAX_ITEMS, place, f"a list of 1 to {MAX_ITEMS} steps", steps)
    nodes: list[Expression] = []
    depths: dict[Expression, int] = {}
    for step in steps:
        nodes.append(node := _decode_step(step, nodes, f"step {len(nodes)} of {place}"))
        depths[node] = 1 + max((depths.get(operand, 1) for operand in node.operands), default=0)
        if depths[node] > MAX_DEPTH:
            raise ProblemError(f"{place} is an expression more than {MAX_DEPTH:,} operators deep, which is the limit")
    return nodes[-1]


def _decode_step(step: Any, earlier: list[Expression], place: str) -> Expression:
    def node(position: Any) -> Expression:
        is_earlier = type(position) is int and 0 <= position < len(earlier)
        _require(is_earlier, f"an operand in {place}", "the position of an earlier step", position)
        found: Expression = earlier[position]
        return found

    _require(type(step) is list and len(step) > 1, place, "a list of an operator and its operands", step)
    name, rest = decode(str, step[0], f"the operator in {place}"), step[1:]
    if name == "where":
        _require(len(rest) == 3, place, "where and three operands", step)
        return where(*map(node, rest))
    if name == "lookup":
        _require(len(rest) == 2 and node(rest[0]).operator == "table", place, "lookup, a table and an index", step)
        return lookup(node(rest[0]).value, node(rest[0]).dtype, node(rest[1]))
    if name not in (*LEAVES, "constant", "cast"):
        return apply(name, *map(node, rest))
    _require(len(rest) == 2, place, f"{name}, a dtype and a value", step)
    dtype, value = decode(DType, rest[0], f"the dtype in {place}"), rest[1]
    if name == "cast":
        return node(value).cast(dtype)
    if name == "constant":
        return constant(_decode_number(dtype, value, f"the constant in {place}"), dtype)
    _require(type(value) is int and 0 <= value < MAX_ITEMS, f"the index in {place}", f"below {MAX_ITEMS}", value)
    return Expression(name, dtype.compute, value=value)  # the problem checks that it supplies this leaf


def _decode_number(dtype: DType, value: Any, place: str) -> Number:
    if dtype.is_integer:
        _require(type(value) is int and dtype.limits[0].real <= value <= dtype.limits[1].real, place, f"{dtype}", value)
        return int(value)
    number: Number = decode({"bool": bool, "float": float, "complex": complex}[dtype.kind], value, place)
    return number
