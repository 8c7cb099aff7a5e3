"""Scatters with prologues, several in one launch: how a decoding step writes its keys and values to their caches."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from clgen.errors import ProblemError
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.expressions import Expression, evaluate
from clgen.ir.expressions.evaluation import convert
from clgen.ir.expressions.nodes import check_leaves, operators_in, scalar_dtypes
from clgen.ir.layout import Array, Axis, Operand, Shape, axes_of, ceil_div, count, merge_axes
from clgen.ir.plan import Plan
from clgen.kernels import counters
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.contract import Problem, Sample, ShapeClass, random_scalar, random_values
from clgen.kernels.index.indexed import Indexed, store_in_order
from clgen.kernels.sizing import default_group_size, group_sizes
from clgen.kernels.space import Grid, Settings, Space
from clgen.kernels.views import View

MOST_TURNS = 8  # positions that can meet at one element; one work-item takes them all


@dataclass(frozen=True)
class Store:
    """`table[indices[0][p], indices[1][p], ..., p] = value` at each position `p`, with the shapes of `Indexed`.

    The value's leaves are as in BroadcastProblem, and with no indices so is the whole. Of several positions that meet,
    the last wins. One with an index out of range is left out, and raises an IndexError that names `operator`.
    """

    value: Expression
    inputs: tuple[Operand, ...]
    shape: Shape
    table: Operand
    counters: tuple[Shape, ...] = ()
    indices: tuple[Operand, ...] = ()
    operator: str = ""
    wraps: bool = False

    def __post_init__(self) -> None:
        if self.indices:
            self.indexed.check()
        counters.check(self.counters, self.shape)
        elements, counted = [operand.dtype for operand in self.inputs], [dtypes.int64] * len(self.counters)
        check_leaves([self.value], element=elements, scalar=self.scalars, counter=counted)
        if 0 in self.shape + self.table.shape or count(self.axes()[1]) > (MOST_TURNS if self.indices else 1):
            raise ProblemError(
                f"a store needs a table and positions, of which at most {MOST_TURNS} may meet: {self.shape}"
            )

    @property
    def indexed(self) -> Indexed:
        return Indexed(self.table, self.indices, self.shape, self.wraps)

    @property
    def scalars(self) -> tuple[DType, ...]:
        return scalar_dtypes([self.value])

    @property
    def elements(self) -> dict[str, Operand]:
        return {f"element{at}": operand for at, operand in enumerate(self.inputs)}

    def axes(self) -> tuple[list[Axis], list[Axis]]:
        """Those along which the table moves, and in their order those along which positions may meet."""
        pairs = zip(self.indexed.axes(self.elements), axes_of(self.shape, counters.strides(self.counters)), strict=True)
        axes = [Axis(axis.size, {**axis.strides, **counted.strides}) for axis, counted in pairs]
        apart = merge_axes((axis for axis in axes if axis.stride("table")), "table")
        return apart, merge_axes(axis for axis in axes if not axis.stride("table"))

    def resized(self, sizes: Shape) -> "Store":
        steps = zip(self.shape, self.indexed.axes({}), strict=True)
        meeting = [at for at, (size, axis) in enumerate(steps) if size > 1 and not axis.stride("table")]
        indexed, fit = self.indexed.resized(tuple(min(size, 2) for size in sizes) if meeting else sizes, False)
        inputs = tuple(map(fit, self.inputs))
        return replace(self, inputs=inputs, shape=indexed.shape, table=indexed.table, indices=indexed.indices)


@dataclass(frozen=True)
class StoresProblem(Problem):
    """Small stores, none of which uses another's table.

    A call's addresses are each store's indices and inputs, and then the tables. Its scalars are those of each in turn.
    """

    stores: tuple[Store, ...]

    family = "index"
    template_folders = ("index", "stores")

    def __post_init__(self) -> None:
        if not self.stores:
            raise ProblemError("there must be at least one store")

    @property
    def inputs(self) -> tuple[Operand, ...]:
        return tuple(operand for store in self.stores for operand in (*store.indices, *store.inputs))

    @property
    def outputs(self) -> tuple[Operand, ...]:
        return tuple(store.table for store in self.stores)

    @property
    def scalars(self) -> tuple[DType, ...]:
        return tuple(dtype for store in self.stores for dtype in store.scalars)

    @property
    def main_dtype(self) -> DType:
        return self.stores[0].table.dtype

    @property
    def flops(self) -> int:
        return sum(math.prod(store.shape) * max(len(operators_in([store.value])), 1) for store in self.stores)

    @property
    def bytes(self) -> int:
        written = sum(math.prod(store.shape) * store.table.dtype.itemsize for store in self.stores)
        return sum(operand.bytes for operand in self.inputs) + written

    @property
    def parameter_bytes(self) -> int:
        """A bound on what the kernel's parameters take, with 32-bit indices."""
        axes = [axis for store in self.stores for walk in store.axes() for axis in walk if axis.size > 1]
        words = sum(3 + sum(stride not in (0, 1) for stride in axis.strides.values()) for axis in axes)
        words += sum(2 + 7 * len(store.indices) for store in self.stores)
        return (
            16 * len(self.inputs + self.outputs)
            + sum(dtype.compute.itemsize for dtype in self.scalars)
            + 4 * words
            + 32
        )

    def describe(self) -> str:
        return " + ".join(f"{store.operator or 'map'} {math.prod(store.shape)}" for store in self.stores)

    def shape_class(self) -> ShapeClass:
        return ShapeClass("stores", (sum(math.prod(store.shape) for store in self.stores), len(self.stores)))

    def space(self, device: DeviceInfo) -> Space:
        return Space(Grid({"group_size": group_sizes(device)}))

    def default(self, device: DeviceInfo) -> Settings:
        return {"group_size": default_group_size(device)}

    def plan(self, settings: Settings, device: DeviceInfo) -> Plan:
        reaches = [reach for store in self.stores for reach in counters.reaches(store.counters, store.shape)]
        kernel = KernelBuilder("stores", device, [*self.inputs, *self.outputs], *reaches)
        kernel.scalars(self.scalars)
        group_size, parts = int(settings["group_size"]), []
        slot = first_scalar = groups = 0
        for at, store in enumerate(self.stores):
            name = f"store{at}"
            read = dict(zip(store.indexed.index_names, store.indices, strict=True)) | store.elements
            for own, (label, operand) in enumerate(read.items()):
                kernel.input(f"{name}_{label}", slot + own, operand.dtype)
            kernel.output(f"{name}_table", len(self.inputs) + at, store.table.dtype)
            groups += ceil_div(count(store.axes()[0]), group_size)
            parts.append(_Part(kernel, name, store, first_scalar, groups))
            slot, first_scalar = slot + len(read), first_scalar + len(store.scalars)
        return Plan((kernel.launch("stores/stores.mako", groups, group_size, parts=parts),))

    def sample(self, generator: np.random.Generator) -> Sample:
        inputs: list[Array] = []
        for store in self.stores:
            inputs += store.indexed.random_indices(generator)
            inputs += (random_values(operand.dtype, operand.shape, generator) for operand in store.inputs)
        tables = {at: random_values(table.dtype, table.shape, generator) for at, table in enumerate(self.outputs)}
        return Sample(inputs, [random_scalar(dtype, generator) for dtype in self.scalars], tables)

    def reference(self, sample: Sample) -> Sequence[Array]:
        inputs, scalars, tables = iter(sample.inputs), iter(sample.scalars), []
        for at, store in enumerate(self.stores):
            indices = [next(inputs) for _ in store.indices]
            own = Sample([next(inputs) for _ in store.inputs], [next(scalars) for _ in store.scalars])
            (values,) = evaluate([store.value], own.leaves() | counters.leaves(store.counters, store.shape))
            values = np.broadcast_to(convert(values, store.table.dtype), store.shape)
            table = np.array(sample.updated[at])
            if indices:
                store_in_order(table, store.indexed.places(indices), values)
            tables.append(table if indices else values)
        return tables

    def variations(self) -> Sequence[Problem]:
        return [StoresProblem(tuple(store.resized(sizes) for store in self.stores)) for sizes in ((131, 7, 5), (3,))]


class _Part:
    """One store as the template sees it."""

    def __init__(self, kernel: KernelBuilder, name: str, store: Store, first_scalar: int, end_group: int) -> None:
        apart, meeting = store.axes()
        self.name, self.store, self.end_group = name, store, end_group
        self.walk, self.count = kernel.walk(name, apart), count(apart)
        self.steps, self.step_count = kernel.walk(f"{name}_turn", meeting), count(meeting)
        self._first_scalar, self._index_dtype = first_scalar, kernel.index_dtype

    def offset(self, view: str) -> str:
        return " + ".join(walk.offset(view) for walk in (self.walk, self.steps)[: 2 if self.step_count > 1 else 1])

    def leaves(self) -> dict[str, str]:
        """The C value of each."""
        store, counted = self.store, View("", dtypes.int64, "0", 1, self._index_dtype)
        return (
            {name: each.dtype.load(f"{self.name}_{name}", self.offset(name)) for name, each in store.elements.items()}
            | {name: counted.value(self.offset(name)) for name in counters.strides(store.counters)}
            | {f"scalar{at}": f"scalar{self._first_scalar + at}" for at in range(len(store.scalars))}
        )
