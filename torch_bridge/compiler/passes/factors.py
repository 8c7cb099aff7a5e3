"""Makes the steps before a product the prologues of its factors: a weight's unpacking, and the norm of a few rows."""

import functools
import itertools
import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

from clgen.errors import ProblemError
from clgen.ir.dtypes import DType
from clgen.ir.expressions import Expression, constant, element, substitute, walk
from clgen.ir.layout import Shape, dense_strides
from clgen.kernels.gemm import GemmProblem, UnpackProblem
from clgen.kernels.product.matrix_vector import MOST_VECTORS
from clgen.kernels.product.prologue import Prologue
from torch_bridge.compiler.passes import inlining
from torch_bridge.compiler.passes.formulas import Formula, formula_of, renumbered
from torch_bridge.compiler.passes.product_parts import epilogue_scalars, factor_reads, left_reads
from torch_bridge.compiler.passes.row_totals import with_totals
from torch_bridge.compiler.steps import Access, Schedule, Step, any_overlap

_MOST_READS, _MOST_NODES = 12, 160  # beside a product's own parameters and registers
_MOST_SHARING = 2  # products that each unpack one weight, as a layer and its gradient do
_QUANTISED_BYTES = 1.5  # for each element, scales included
# Every work-item computes the vectors anew. Beyond these that costs more than the launches that it saves.
_MOST_VECTOR_OPERATORS, _LARGEST_NORMED = 16, 2**26

Table = Access | tuple[float, ...]


@dataclass(frozen=True)
class _Factor:
    """A prologue in the making. The formula's roots are its totals and then its value, and it has no writes."""

    formula: Formula
    parts: tuple[Shape, ...]
    tables: tuple[Table, ...] = ()
    steps: tuple[Step, ...] = ()  # whose work it does
    products: frozenset[Step] = frozenset()  # that read what those steps write
    is_read_once: bool = True  # or else by each product of a batch

    @property
    def reads(self) -> tuple[Access, ...]:
        sources = (read.without_repeats() for read in self.formula.reads)
        return *sources, *(table for table in self.tables if isinstance(table, Access))

    @property
    def is_quantised(self) -> bool:
        """Views of one buffer may be the fields of its blocks, or may read the same bytes twice."""
        read = {access.buffer: 0 for access in self.reads}
        for access in self.reads:
            read[access.buffer] = min(read[access.buffer] + access.operand.bytes, access.buffer.nbytes)
        return sum(read.values()) <= _QUANTISED_BYTES * self.formula.size

    def prologue(self, dtype: DType) -> Prologue:
        *totals, value = self.formula.roots
        sources = tuple(read.operand for read in self.reads[: len(self.formula.reads)])
        tables = tuple(table.operand if isinstance(table, Access) else table for table in self.tables)
        return Prologue(dtype, self.parts, value, sources, self.formula.counters, tables, tuple(totals))


def unpack_weights(schedule: Schedule) -> None:
    """The unpacked weight then needs no memory, and a few vectors are multiplied at the speed of reading its bytes."""
    for step in _products(schedule):
        for side in ("right", "left"):
            problem: Any = step.problem
            rows, columns = problem.output.shape[-2:]
            is_streamed = problem.has_few_vectors and (side == "right") == (rows <= columns)
            step = _add_prologue(schedule, step, side, functools.partial(_is_unpacking, is_streamed)) or step


def _is_unpacking(is_streamed: bool, factor: _Factor) -> bool:
    """Any cheap work on a matrix is worth fusing, if the one product that needs it reads it just once."""
    if factor.is_quantised and len(factor.products) <= _MOST_SHARING:
        return _is_cheap(factor, _MOST_NODES)
    large = [read for read in factor.formula.reads if read.is_injective]
    return is_streamed and len(large) == len(factor.products) == 1 and factor.is_read_once and _is_cheap(factor)


def compute_vectors(schedule: Schedule) -> None:
    """Runs after the passes that make epilogues, which compute each element only once."""
    sizes: dict[Any, int] = {}
    candidates = [step for step in _products(schedule) if step.writes[0].operand.shape[-2] <= MOST_VECTORS]
    for step in candidates:
        sizes[step.reads[0].buffer] = sizes.get(step.reads[0].buffer, 0) + step.problem.flops // 2
    for step in candidates:
        if sizes[step.reads[0].buffer] * step.writes[0].operand.shape[-2] <= _LARGEST_NORMED:
            _add_prologue(schedule, step, "left", _is_cheap, may_sum=True)


def _products(schedule: Schedule) -> list[Step]:
    return [
        step
        for step in schedule
        if type(step.problem) is GemmProblem and step.problem.flops and step.problem.main_dtype.kind == "float"
    ]


def _is_cheap(factor: _Factor, most_operators: int = _MOST_VECTOR_OPERATORS) -> bool:
    """What depends on totals alone is computed once, and does not count."""
    varying: set[Expression] = set()
    for node in walk(factor.formula.roots[-1:]):
        if node.operator in ("element", "counter") or varying.intersection(node.operands):
            varying.add(node)
    operators = [node.operator for node in varying if node.operands]
    return len(operators) <= most_operators and inlining.CHEAP.issuperset(set(operators) - {"lookup"})


def _add_prologue(
    schedule: Schedule, step: Step, side: str, gains: Callable[[_Factor], bool], may_sum: bool = False
) -> Step | None:
    """With the longest chain of steps that `gains`."""
    problem: Any = step.problem
    if side in problem.prologues:
        return None
    slot = len(left_reads(step)) * (side == "right")
    read, dtype = step.reads[slot].without_repeats(), problem.main_dtype
    shape = read.operand.shape
    if shape[-2:] != getattr(problem, side).shape[-2:]:
        return None
    is_read_once = math.prod(shape[:-2]) == math.prod(problem.output.shape[:-2])
    formula = Formula(shape, (element(0, dtype),), (read,))
    chain = [_Factor(formula, tuple((size,) for size in shape), is_read_once=is_read_once)]
    while longer := _with_a_producer(schedule, step, chain[-1], may_sum):
        chain.append(longer)
    for factor in filter(gains, map(_with_constants, reversed(chain[1:]))):
        try:
            joined = replace(problem, **{side: factor.prologue(dtype)})
        except ProblemError:  # its parts do not suit the batch, or the other factor
            continue
        if any_overlap(step.writes, factor.reads):
            continue
        first = len(step.scalars if side == "right" else epilogue_scalars(step))
        scalars = *step.scalars[:first], *factor.formula.scalars, *step.scalars[first:]
        reads = *step.reads[:slot], *factor.reads, *step.reads[slot + 1 :]
        origins = *(origin for each in reversed(factor.steps) for origin in each.origins), *step.origins
        step = schedule.replace([step], Step(joined, reads, step.writes, scalars, origins), step.position)
        for producer in sorted(set(factor.steps), key=lambda each: -each.position):
            inlining.drop_if_unused(schedule, producer)
        return step
    return None


def _with_a_producer(schedule: Schedule, product: Step, factor: _Factor, may_sum: bool) -> _Factor | None:
    for producer in schedule.producers(factor.formula.reads, product):
        if not inlining.can_repeat(schedule, producer, product) or _serves_others(schedule, producer, factor.steps):
            continue
        if isinstance(producer.problem, UnpackProblem) or formula_of(producer):
            longer = _after_elements(schedule, product, factor, producer)
        else:
            longer = _after_totals(factor, producer) if may_sum and len(factor.formula.shape) == 2 else None
        if longer and len(longer.reads) <= _MOST_READS and len(walk(longer.formula.roots)) <= _MOST_NODES:
            users = (user for write in producer.writes for user in schedule.users(write.buffer))
            products = factor.products | {user for user in users if isinstance(user.problem, GemmProblem)}
            return replace(longer, steps=(*factor.steps, producer), products=products)
    return None


def _serves_others(schedule: Schedule, producer: Step, taken: Collection[Step]) -> bool:
    """Whether it would have to stay. Other products may take it as this one does."""
    return any(
        write.buffer in schedule.visible
        or any(
            user is not producer and user not in taken and not _has_factor(user, write)
            for user in schedule.users(write.buffer)
        )
        for write in producer.writes
    )


def _has_factor(step: Step, access: Access) -> bool:
    if not isinstance(step.problem, GemmProblem):
        return False
    others = *step.reads[len(factor_reads(step)) :], *step.writes
    return all(other.buffer is not access.buffer for other in others)


def _after_elements(schedule: Schedule, product: Step, factor: _Factor, producer: Step) -> _Factor | None:
    own = formula_of(producer)
    source, tables = (own, ()) if own else _unpacking(producer, len(factor.tables))
    if source.draws:
        return None
    for index_map, links in inlining.links_between(schedule, producer, source, product, factor.formula).items():
        if both := inlining.inlined(source, factor.formula, index_map, links):
            roots = both.roots[len(source.roots) :]
            splits = iter(index_map.splits)
            parts = tuple(sum(itertools.islice(splits, len(each)), ()) for each in factor.parts)
            formula = replace(both, roots=roots).keeping([], len(roots))
            return replace(factor, formula=formula, parts=parts, tables=(*factor.tables, *tables))
    return None


def _unpacking(step: Step, first_table: int) -> tuple[Formula, tuple[Table, ...]]:
    assert isinstance(step.problem, UnpackProblem)
    prologue, output = step.problem.prologue, step.writes[0]
    shape, stored = prologue.split_shape, iter(step.reads[len(prologue.sources) :])
    pairs = zip(prologue.parts, output.operand.strides, strict=True)
    written = output.viewed(shape, tuple(stride * each for parts, stride in pairs for each in dense_strides(parts)))
    reads = tuple(read.broadcast_to(shape) for read in step.reads[: len(prologue.sources)])
    roots = tuple(substitute(prologue.roots, renumbered(prologue.roots, table=first_table)))
    tables = tuple(table if isinstance(table, tuple) else next(stored) for table in prologue.tables)
    return Formula(shape, roots, reads, step.scalars, prologue.counters, (written,)), tables


def _after_totals(factor: _Factor, producer: Step) -> _Factor | None:
    formula = factor.formula
    source = with_totals(producer)
    if not source or source.shape != formula.shape:
        return None
    count = len(source.roots) - len(source.writes)
    links = {at: source.writes.index(read) for at, read in enumerate(formula.reads) if read in source.writes}
    if not links:
        return None
    # The producer's totals come first, since those that the factor has already may depend on them.
    later = renumbered(formula.roots, accumulated=count)
    formula = replace(formula, roots=tuple(substitute(formula.roots, later)))
    both = formula.after(source, {at: source.stored(write, count) for at, write in links.items()})
    roots = both.roots[:count] + both.roots[len(source.roots) :]
    return replace(factor, formula=replace(both, roots=roots).keeping([], len(roots)))


def _with_constants(factor: _Factor) -> _Factor:
    """Masks and shifts are a format's, and a compiler makes much better code when it knows them."""
    formula = factor.formula
    known = {
        node: constant(node.dtype.convert(value), node.dtype)
        for node in walk(formula.roots)
        if node.operator == "scalar" and node.dtype.is_integer and node.dtype.itemsize <= 4
        if type(value := formula.scalars[node.value]) in (int, bool) and abs(value) < 256
    }
    roots = tuple(substitute(formula.roots, known))
    return replace(factor, formula=replace(formula, roots=roots).keeping([], len(roots)))
