"""Element-wise steps as values that can be moved to another shape and put into each other."""

import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from clgen.ir import dtypes
from clgen.ir.dtypes import DType
from clgen.ir.expressions import Expression, counter, element, scalar, substitute, walk, where
from clgen.ir.expressions.nodes import operators_in
from clgen.ir.layout import Shape, dense_strides
from clgen.kernels.broadcast import BroadcastProblem
from clgen.kernels.builder import parameter_limit
from clgen.kernels.random import RandomProblem
from clgen.runtime.commands import Variable
from torch_bridge.compiler.passes.index_maps import IndexMap, follow
from torch_bridge.compiler.steps import Access, Step
from torch_bridge.device import state
from torch_bridge.device.tensors import INTEGER_OF_SIZE, dtype_of

# Beyond these a kernel runs out of registers or parameters, and takes long to build.
MOST_OPERANDS, MOST_SCALARS, MOST_NODES = 16, 64, 400
_ANCHOR_BYTES = 256  # of parameters that a product or a reduction has of its own


@dataclass(frozen=True)
class Formula:
    """Expressions, and what their leaves stand for. All accesses have `shape`.

    There is a root for each write. Before those, an anchor's formula has roots for its prologues.
    """

    shape: Shape
    roots: tuple[Expression, ...]
    reads: tuple[Access, ...]
    scalars: tuple[Any, ...] = ()
    counters: tuple[Shape, ...] = ()
    writes: tuple[Access, ...] = ()

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def operators(self) -> list[str]:
        return operators_in(self.roots)

    @property
    def draws(self) -> bool:
        return "philox" in self.operators

    @property
    def is_copy(self) -> bool:
        """Whether it moves one operand's elements unchanged."""
        if len(self.roots) != 1 or self.roots[0].operator != "element":
            return False
        return self.reads[self.roots[0].value].operand.dtype is self.writes[0].operand.dtype

    @property
    def fits_a_kernel(self) -> bool:
        operands = len(self.reads) + len(self.writes)
        if operands > MOST_OPERANDS or len(self.scalars) > MOST_SCALARS:
            return False
        # A pointer and its offset; a stride for each view along each axis, and three words to divide by its size.
        words = (operands + len(self.counters) + 3) * max(sum(size > 1 for size in self.shape), 4)
        needed = 16 * operands + 8 * len(self.scalars) + 4 * words + _ANCHOR_BYTES
        return needed <= parameter_limit(state.device().info) and len(walk(self.roots)) <= MOST_NODES

    @property
    def is_free_of_races(self) -> bool:
        """Whether no work-item writes what another one uses."""
        others = (*self.writes, *self.reads)
        return not any(
            write.overlaps(other) and (write != other or at < len(self.writes))
            for index, write in enumerate(self.writes)
            for at, other in enumerate(others)
            if at != index
        )

    def stored(self, index: int, prologue_count: int = 0) -> Expression:
        """Write `index` as a later step would read it from memory, so that fusion rounds as eager mode does."""
        root, dtype = self.roots[prologue_count + index], self.writes[index].operand.dtype

        def is_rounded(node: Expression) -> bool:
            if node.operator == "element":
                return self.reads[node.value].operand.dtype is dtype
            return node.operator == "cast" and node.value is dtype

        return root if all(map(is_rounded, _choices(root))) else root.cast(dtype)

    def followed(self, view: Access, own: Access) -> IndexMap | None:
        """Where the elements of `view` are in this formula, which has the access `own` to the same buffer."""
        return follow(view, own, [access.operand.strides for access in self.reads + self.writes] + list(self.counters))

    def moved(self, index_map: IndexMap) -> "Formula | None":
        """The formula in the other shape of a map from `followed`."""
        count, shape = len(self.reads) + len(self.writes), index_map.shape
        starts = {counter(index): start for index, start in enumerate(index_map.offsets[count:]) if start}
        if starts and self.draws:
            return None
        shifted = {leaf: leaf + scalar(at, dtypes.int64) for at, leaf in enumerate(starts, len(self.scalars))}
        roots = tuple(substitute(self.roots, shifted)) if starts else self.roots
        moves = zip(self.reads + self.writes, index_map.strides, index_map.offsets, strict=False)
        accesses = tuple(access.viewed(shape, strides, offset) for access, strides, offset in moves)
        reads, writes = accesses[: len(self.reads)], accesses[len(self.reads) :]
        return Formula(shape, roots, reads, (*self.scalars, *starts.values()), index_map.strides[count:], writes)

    def split(self, index_map: IndexMap) -> "Formula":
        """The formula of the view that was followed, with its dimensions split."""
        reads, writes = (tuple(map(index_map.split_view, each)) for each in (self.reads, self.writes))
        counters = tuple(map(index_map.split, self.counters))
        return Formula(index_map.shape, self.roots, reads, self.scalars, counters, writes)

    def after(self, first: "Formula", values: Mapping[int, Expression]) -> "Formula":
        """Both formulas as one, with the roots of `first` first. Read `i` becomes `values[i]`, in terms of `first`."""
        leaves = renumbered(
            self.roots, element=len(first.reads), scalar=len(first.scalars), counter=len(first.counters)
        )
        leaves |= {leaf: values[leaf.value] for leaf in leaves if leaf.operator == "element" and leaf.value in values}
        return Formula(
            self.shape,
            (*first.roots, *substitute(self.roots, leaves)),
            first.reads + self.reads,
            first.scalars + self.scalars,
            first.counters + self.counters,
            first.writes + self.writes,
        )

    def keeping(self, indices: Iterable[int], prologue_count: int = 0) -> "Formula":
        """Only the prologues and these writes, and each leaf that they need once. Variables are the first scalars."""
        indices = list(indices)
        roots = [*self.roots[:prologue_count], *(self.roots[prologue_count + index] for index in indices)]
        tables: dict[str, Sequence[Any]] = {"element": self.reads, "scalar": self.scalars, "counter": self.counters}
        leaves = [node for node in walk(roots) if node.operator in tables]

        def rank(leaf: Expression) -> float:
            value = tables[leaf.operator][leaf.value]
            return value.index if isinstance(value, Variable) else math.inf

        numbers: dict[str, dict[Any, int]] = {kind: {} for kind in tables}
        renamed = {}
        for leaf in sorted(leaves, key=rank):
            # Scalars that happen to be equal stay apart, or the source would depend on their values.
            known = numbers[leaf.operator]
            name = leaf.value if leaf.operator == "scalar" else tables[leaf.operator][leaf.value]
            renamed[leaf] = Expression(leaf.operator, leaf.dtype, value=known.setdefault(name, len(known)))
        return Formula(
            self.shape,
            tuple(substitute(roots, renamed)),
            tuple(numbers["element"]),
            tuple(self.scalars[index] for index in numbers["scalar"]),
            tuple(numbers["counter"]),
            tuple(self.writes[index] for index in indices),
        )

    def as_step(self, origins: tuple[str, ...]) -> Step:
        drawing, bits = self._for_random_family(), INTEGER_OF_SIZE.get(self.writes[0].operand.dtype.itemsize)
        formula = drawing or (self.moving_bits_as(dtype_of(bits)) if bits else None) or self
        reads, writes = (tuple(access.operand for access in each) for each in (formula.reads, formula.writes))
        kind = RandomProblem if drawing else BroadcastProblem
        problem = kind(formula.roots, reads, writes, formula.counters)
        return Step(problem, formula.reads, formula.writes, formula.scalars, origins)

    def moving_bits_as(self, dtype: DType) -> "Formula | None":
        """The same in another dtype of that size, if all that it does is to choose among its operands' elements."""
        old, choices = self.writes[0].operand.dtype, [node for root in self.roots for node in _choices(root)]
        if old.itemsize != dtype.itemsize or any(node.operator != "element" for node in choices):
            return None
        if any(access.operand.dtype is not old for access in self.reads + self.writes):
            return None
        conditions = [node.operands[0] for node in walk(self.roots) if node.operator == "where"]
        if any(node.operator == "element" for node in walk(conditions)):
            return None

        @functools.cache
        def retyped(node: Expression) -> Expression:
            if node.operator == "element":
                return element(node.value, dtype)
            return where(node.operands[0], *map(retyped, node.operands[1:]))

        reads, writes = (tuple(access.retyped(dtype) for access in each) for each in (self.reads, self.writes))
        return replace(self, roots=tuple(map(retyped, self.roots)), reads=reads, writes=writes)

    def _for_random_family(self) -> "Formula | None":
        """The formula with its dimensions in the order in which its draw counts the elements, if there is one."""
        if len(self.counters) != 1 or [type(value) for value in self.scalars[:2]] != [Variable, Variable]:
            return None
        order = sorted((at for at, size in enumerate(self.shape) if size > 1), key=lambda at: -self.counters[0][at])
        shape, weights = (tuple(values[at] for at in order) for values in (self.shape, self.counters[0]))
        if weights != dense_strides(shape) or not self.draws:
            return None
        reads, writes = (
            tuple(access.viewed(shape, tuple(access.operand.strides[at] for at in order)) for access in accesses)
            for accesses in (self.reads, self.writes)
        )
        return replace(self, shape=shape, reads=reads, writes=writes, counters=(weights,))


def formula_of(step: Step | None) -> Formula | None:
    """None unless the step is element-wise."""
    if step is None or type(step.problem) not in (BroadcastProblem, RandomProblem):
        return None
    problem: Any = step.problem
    shape, roots = problem.shape, problem.expressions
    reads, writes = (tuple(access.broadcast_to(shape) for access in each) for each in (step.reads, step.writes))
    counters = tuple(
        tuple(weight * (size > 1) for weight, size in zip(each, shape, strict=True)) for each in problem.counters
    )
    formula = Formula(shape, roots, reads, step.scalars, counters, writes)
    # Copies move bits as integers, which would hide the values from the steps around them.
    dtype = writes[0].buffer.dtype
    return (formula.moving_bits_as(dtype) if dtype else None) or formula


def renumbered(roots: Iterable[Expression], **shifts: int) -> dict[Expression, Expression]:
    """Replacements that add to the leaves' indices. Keywords are kinds of leaf."""
    return {
        leaf: Expression(leaf.operator, leaf.dtype, value=leaf.value + shifts[leaf.operator])
        for leaf in walk(roots)
        if leaf.operator in shifts
    }


def select(position: Expression, choices: Sequence[Expression]) -> Expression:
    """`choices[position]`."""
    value = choices[-1]
    for at, choice in reversed(list(enumerate(choices[:-1]))):
        value = value if choice is value else where(position.equals(at), choice, value)
    return value


def _choices(root: Expression) -> list[Expression]:
    """The nodes among which it selects."""
    found: dict[Expression, bool] = {}
    pending = [root]
    while pending:
        if (node := pending.pop()) not in found:
            found[node] = node.operator != "where"
            pending += node.operands[1:] if node.operator == "where" else ()
    return [node for node, is_choice in found.items() if is_choice]
