"""Expressions whose leaves go by name, and the hoisting of their parts that are the same along a row."""

from collections.abc import Collection, Iterable, Sequence

from clgen.ir.dtypes import DType
from clgen.ir.expressions import Expression, substitute, walk


def named(name: str, dtype: DType) -> Expression:
    """The current element of the view `name`, or the kernel's variable of that name."""
    return Expression("element", dtype.compute, value=name)


def names_in(roots: Iterable[Expression]) -> list[str]:
    return [node.value for node in walk(roots) if node.operator == "element"]


def hoist(roots: Sequence[Expression], varying: Collection[str]) -> tuple[dict[str, Expression], list[Expression]]:
    """The largest computed parts that read no `varying` leaf, by new names, and the roots in terms of those names.

    Compilers are loath to lift a division or a logarithm out of a masked loop, so it is done for them.
    """
    moving: dict[Expression, None] = {}
    for node in walk(roots):
        if (node.operator == "element" and node.value in varying) or any(part in moving for part in node.operands):
            moving[node] = None
    parts = dict.fromkeys(part for node in moving for part in node.operands if part.operands and part not in moving)
    fixed = {f"fixed{index}": part for index, part in enumerate(parts)}
    return fixed, substitute(roots, {part: named(name, part.dtype) for name, part in fixed.items()})
