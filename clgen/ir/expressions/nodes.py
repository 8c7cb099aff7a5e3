"""Expression graphs, and the checked ways to build them."""

import functools
import threading
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Union

from clgen.errors import ProblemError
from clgen.ir import dtypes
from clgen.ir.dtypes import DType, Number
from clgen.ir.expressions.table import OPERATORS

Value = Union["Expression", Number]

# Leaves get their values from the kernel family, under the names "element0", "scalar1" and so on.
LEAVES = ("element", "scalar", "counter", "accumulated", "table")

_interned: "weakref.WeakValueDictionary[tuple[Any, ...], Expression]" = weakref.WeakValueDictionary()
_interning = threading.RLock()


def _binary(name: str, reflected: bool = False) -> Callable[["Expression", Value], "Expression"]:
    return lambda self, other: apply(name, other, self) if reflected else apply(name, self, other)


class Expression:
    """A node of a graph. Equal nodes are one object, so hashing is cheap and shared parts are computed once.

    `dtype` is always a compute dtype. Nothing is promoted implicitly: operands agree, or are `cast`.
    Python numbers take the dtype of the other operands.
    """

    __slots__ = ("__weakref__", "dtype", "operands", "operator", "value")
    operator: str
    dtype: DType
    operands: tuple["Expression", ...]
    value: Any  # a leaf's index, a constant's number, or the dtype that a cast rounds to

    def __new__(
        cls, operator: str, dtype: DType, operands: tuple["Expression", ...] = (), value: Any = None
    ) -> "Expression":
        key = operator, dtype, operands, repr(value)  # repr tells -0.0 from 0.0, and NaN equals itself
        if (node := _interned.get(key)) is not None:
            return node
        with _interning:
            node = _interned.get(key)
            if node is None:
                node = _interned[key] = super().__new__(cls)
                node.operator, node.dtype, node.operands, node.value = operator, dtype, operands, value
        return node

    def __reduce__(self) -> tuple[Any, ...]:
        """As a list of steps, since pickle would recurse through a chain of operands."""
        numbers = {node: number for number, node in enumerate(walk([self]))}
        return _from_steps, ([(it.operator, it.dtype, [*map(numbers.get, it.operands)], it.value) for it in numbers],)

    def __repr__(self) -> str:
        numbers = {node: number for number, node in enumerate(walk([self]))}
        steps = (
            f"{node.operator}:{node.dtype}({[numbers[operand] for operand in node.operands]}, {node.value})"
            for node in numbers
        )
        return f"<{'; '.join(steps)}>"

    def __bool__(self) -> bool:
        raise TypeError("an expression has no truth value on the host; use where(), & and |")

    @property
    def leaf_name(self) -> str | None:
        return f"{self.operator}{self.value}" if self.operator in LEAVES else None

    def cast(self, dtype: DType) -> "Expression":
        """The value converted to `dtype`. A cast to a 16-bit float rounds, and the result computes as float32."""
        return self if dtype is self.dtype else Expression("cast", dtype.compute, (self,), dtype)

    def equals(self, other: Value) -> "Expression":
        return apply("equal", self, other)

    def differs(self, other: Value) -> "Expression":
        return apply("not_equal", self, other)

    def __neg__(self) -> "Expression":
        return apply("negative", self)

    def __invert__(self) -> "Expression":
        return apply("bitwise_not", self)

    def __abs__(self) -> "Expression":
        return apply("absolute", self)

    __add__, __radd__ = _binary("add"), _binary("add", reflected=True)
    __sub__, __rsub__ = _binary("subtract"), _binary("subtract", reflected=True)
    __mul__, __rmul__ = _binary("multiply"), _binary("multiply", reflected=True)
    __truediv__, __rtruediv__ = _binary("divide"), _binary("divide", reflected=True)
    __floordiv__, __mod__ = _binary("floor_divide"), _binary("remainder")
    __and__, __or__, __xor__ = _binary("bitwise_and"), _binary("bitwise_or"), _binary("bitwise_xor")
    __lshift__, __rshift__ = _binary("shift_left"), _binary("shift_right")
    __lt__, __gt__ = _binary("less"), _binary("less", reflected=True)
    __le__, __ge__ = _binary("less_equal"), _binary("less_equal", reflected=True)


def _from_steps(steps: Iterable[tuple[str, DType, list[int], Any]]) -> Expression:
    nodes: list[Expression] = []
    for operator, dtype, operands, value in steps:
        nodes.append(Expression(operator, dtype, tuple(nodes[number] for number in operands), value))
    return nodes[-1]


def element(index: int, dtype: DType) -> Expression:
    """The current element of input `index`, which is stored as `dtype`."""
    return Expression("element", dtype.compute, value=index)


def scalar(index: int, dtype: DType) -> Expression:
    """A number that is given with each call, so that a new value needs no new kernel."""
    return Expression("scalar", dtype.compute, value=index)


def counter(index: int) -> Expression:
    """The current value of the problem's counter `index`: a weighted sum of the element's coordinates."""
    return Expression("counter", dtypes.int64, value=index)


def accumulated(dtype: DType, index: int = 0) -> Expression:
    """In an epilogue, what the kernel has computed: the sum of products, the reduced or the normalised value."""
    return Expression("accumulated", dtype.compute, value=index)


def lookup(table: int, dtype: DType, index: Expression) -> Expression:
    """In a prologue, the entry of a table that is stored as `dtype`. An index outside gives the nearest end."""
    if not index.dtype.is_integer:
        raise ProblemError(f"the index of a table must be an integer, not {index.dtype}")
    return Expression("lookup", dtype.compute, (Expression("table", dtype.compute, value=table), index))


def constant(value: Number, dtype: DType) -> Expression:
    if not dtype.is_inexact and dtype.convert(value) != value:
        raise ProblemError(f"the constant {value} does not fit {dtype}")
    return Expression("constant", dtype.compute, value=dtype.convert(value))


def apply(name: str, *values: Value) -> Expression:
    """The operator `name` of the table, applied to operands of one dtype."""
    if name not in OPERATORS:
        raise ProblemError(f"unknown element operator {name!r}")
    operator = OPERATORS[name]
    if len(values) != operator.arity:
        raise ProblemError(f"{name} takes {operator.arity} operands, not {len(values)}")
    operands = _of_one_dtype(name, values)
    dtype = operands[0].dtype
    if operator.code_for(dtype) is None:
        raise ProblemError(f"{name} is not defined for {dtype}")
    return Expression(name, operator.result(dtype), operands)


def where(condition: Expression, chosen: Value, otherwise: Value) -> Expression:
    if condition.dtype is not dtypes.bool_:
        raise ProblemError(f"the condition of where must be bool, not {condition.dtype}")
    operands = _of_one_dtype("where", (chosen, otherwise))
    return Expression("where", operands[0].dtype, (condition, *operands))


def _of_one_dtype(name: str, values: tuple[Value, ...]) -> tuple[Expression, ...]:
    found = list(dict.fromkeys(value.dtype for value in values if isinstance(value, Expression)))
    if len(found) != 1:
        raise ProblemError(f"the operands of {name} must have one dtype, not {found}; cast them")
    return tuple(value if isinstance(value, Expression) else constant(value, found[0]) for value in values)


def walk(roots: Iterable[Expression]) -> list[Expression]:
    """Every node once, operands before their users."""
    return list(_walk(tuple(roots)))


@functools.lru_cache(
    maxsize=1024
)  # each new shape of an operator asks about the same graphs, which this keeps interned
def _walk(roots: tuple[Expression, ...]) -> list[Expression]:
    done: dict[Expression, None] = {}
    pending = list(roots)[::-1]
    while pending:
        missing = [operand for operand in pending[-1].operands if operand not in done]
        if missing:
            pending += missing[::-1]
        else:
            done[pending.pop()] = None
    return list(done)


def substitute(roots: Sequence[Expression], replacements: Mapping[Expression, Expression]) -> list[Expression]:
    """The roots with each replaced node exchanged. What is put in is not searched again."""
    rebuilt = dict(replacements)
    for node in walk(roots):
        if node not in rebuilt:
            operands = tuple(rebuilt[operand] for operand in node.operands)
            rebuilt[node] = Expression(node.operator, node.dtype, operands, node.value)
    return [rebuilt[root] for root in roots]


def operators_in(roots: Iterable[Expression]) -> list[str]:
    """The operator of each computed node."""
    return [node.operator for node in walk(roots) if node.operands]


def summary(roots: Iterable[Expression]) -> str:
    """The first few distinct operators, for tables. Empty where nothing is computed."""
    operators = list(dict.fromkeys(operators_in(roots)))
    return "+".join(operators[:3]) + "…" * (len(operators) > 3)


def check_leaves(roots: Iterable[Expression], **available: Iterable[DType]) -> None:
    """Refuses a leaf that the problem does not supply, or supplies in another dtype. Keywords are kinds of leaf."""
    _check_leaves(tuple(roots), *[(kind, tuple(listed)) for kind, listed in available.items()])


@functools.lru_cache(maxsize=1024)
def _check_leaves(roots: tuple[Expression, ...], *available: tuple[str, tuple[DType, ...]]) -> None:
    supplied = {f"{kind}{at}": dtype.compute for kind, listed in available for at, dtype in enumerate(listed)}
    for node in walk(roots):
        if any(each.operator == "table" for each in node.operands[node.operator == "lookup" :]):
            raise ProblemError(f"a table can only be looked up, and is no operand of {node.operator}")
        if node.leaf_name and supplied.get(node.leaf_name) is not node.dtype:
            raise ProblemError(f"the expression reads {node.leaf_name} as {node.dtype}, but the problem has {supplied}")


def scalar_dtypes(roots: Iterable[Expression]) -> tuple[DType, ...]:
    """The dtypes of the scalars that the expressions read, by index. An index that none reads is int32."""
    found = {node.value: node.dtype for node in walk(roots) if node.operator == "scalar"}
    return tuple(found.get(index, dtypes.int32) for index in range(max(found, default=-1) + 1))
