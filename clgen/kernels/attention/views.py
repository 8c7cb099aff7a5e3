"""A kernel's parameters, and the C that finds elements in the operands."""

import math
from collections.abc import Mapping
from typing import Any

from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.expressions import Expression, generate
from clgen.ir.layout import Axis, ceil_div, dividing_width
from clgen.ir.plan import Launch
from clgen.ir.symbolic import largest
from clgen.kernels.attention.problem import Attention
from clgen.kernels.builder import KernelBuilder

# The parameters that count each operand's positions and its features.
COUNTS = {
    "query": ("query_count", "head_size"),
    "key": ("key_count", "head_size"),
    "value": ("key_count", "value_size"),
    "gradient": ("query_count", "value_size"),
}
_WIDEST = 4
_SCALARS = ("scale", "seed", "offset", "threshold", "gain")
_ITEMS_PER_GROUP = 128


class Views:
    """Builds one kernel. Its C expects `batch`, and `head` or `key_head`, to be declared, as `locate` does.

    `scratch` has the number of elements in each of the plan's scratch buffers.
    """

    def __init__(self, name: str, problem: Attention, device: DeviceInfo, scratch: Mapping[str, int]) -> None:
        self._name, self._problem, self._operands = name, problem, problem.read | problem.written
        kernel = KernelBuilder(f"attention_{name}", device, [], *scratch.values(), *self._extents())
        kernel.operands(self._operands, len(problem.read))
        for slot, label in enumerate(scratch, len(self._operands)):
            kernel.output(label, slot, problem.query.dtype.compute)
        for index, dtype in enumerate(problem.scalars):
            kernel.scalar(f"scalar{index}" if index and problem.expressions else _SCALARS[index], index, dtype)
        (_, heads, queries, head_size), (_, key_heads, keys, value_size) = problem.query.shape, problem.value.shape
        sizes = {"head_count": heads, "sharing": heads // key_heads, "query_count": queries, "key_count": keys}
        sizes |= {"head_size": head_size, "value_size": value_size, "row_count": problem.statistic.size}
        for label, size in sizes.items():
            kernel.size(label, size)
        self.kernel = kernel

    def launch(self, order: Mapping[str, int], group_size: int | None = None, **context: Any) -> Launch:
        """A group of `group_size`, or else a work-item, for each combination of the coordinates in `order`."""
        groups = math.prod(order.values())
        if group_size is None:
            group_size = min(_ITEMS_PER_GROUP, self.kernel.device.max_group_size)
            groups = ceil_div(groups, group_size)
        dtype = self._problem.query.dtype
        context |= {"dtype": dtype, "compute": dtype.compute, "real": dtype.c_type}
        template = f"attention/{self._name}.mako"
        return self.kernel.launch(
            template, groups, group_size, problem=self._problem, views=self, order=order, **context
        )

    def locate(self, position: str, order: Mapping[str, int]) -> str:
        """Declares the coordinates of `position`. `order` has their names and sizes, from the slowest on."""
        walk = self.kernel.walk("order", [Axis(size, {}) for size in order.values()])
        lines = [walk.locate(f"(index_t){position}")]
        lines += [f"const index_t {name} = {walk.coordinate(index)};" for index, name in enumerate(order)]
        return "\n".join(lines + ["const index_t key_head = head / sharing;"] * ("head" in order))

    def declare_strides(self) -> None:
        for name, operand in self._operands.items():
            for dimension, stride in enumerate(operand.strides if len(operand.shape) == 4 else ()):
                self.kernel.size(f"{name}_stride{dimension}", stride)

    def has_chunks(self, name: str) -> bool:
        """Whether eight features can be moved at once."""
        return self.width(name, 8) > 1

    def width(self, name: str, widest: int = _WIDEST) -> int:
        """How many neighbouring features can be moved at once."""
        operand = self._operands[name]
        if not operand.aligned or operand.strides[3] != 1:
            return 1
        steps = (stride for size, stride in zip(operand.shape[:3], operand.strides, strict=False) if size > 1)
        return widest if dividing_width(widest, operand.shape[3], *steps) == widest else 1

    def address(self, name: str, position: str, feature: str, width: int) -> str:
        head = "key_head" if name.startswith(("key", "value")) else "head"
        terms = [
            f"({coordinate}) * {self.kernel.size(f'{name}_stride{dimension}', self._operands[name].strides[dimension])}"
            for dimension, coordinate in enumerate(("batch", head, position, feature)[: 4 if width == 1 else 3])
        ]
        return f"{name} + ({' + '.join(terms + [feature] * (width > 1))})"

    def row(self, query: str) -> str:
        """The number of a query among all."""
        return f"((batch * head_count + head) * query_count + {query})"

    def bias(self, query: str, key: str) -> str:
        """What the mask adds to a score."""
        return self.bias_at(self.address("mask", query, key, 1))

    def bias_at(self, address: str) -> str:
        return self.as_bias(self._operands["mask"].dtype.decode(f"*({address})"))

    def as_bias(self, element: str) -> str:
        stored, real = self._operands["mask"].dtype, self._problem.query.dtype.compute
        return f"({element} ? {real.zero} : {real.lowest})" if stored.kind == "bool" else real.cast(element, stored)

    def assign(self, head: str, query: str, key: str, product: str = "", **targets: Expression | None) -> str:
        """A block that sets each of the C variables to its expression, if it has one, at one place of the scores."""
        places = "batch", head, f"min((index_t)({query}), query_count - 1)", f"min((index_t)({key}), key_count - 1)"
        leaves = {f"counter{at}": place for at, place in enumerate(places)} | {
            "accumulated0": product,
            "scalar0": "scale",
        }
        for at, table in enumerate(self._problem.tables):
            last = self.kernel.size(f"table{at}_last", table.size - 1)
            leaves[f"table{at}"] = table.dtype.load(f"table{at}", f"clamp((index_t){{0}}, (index_t)0, {last})")
        given = {name: expression for name, expression in targets.items() if expression is not None}
        code = generate(list(given.values()), leaves)
        return "\n".join(["{", code.statements, *map("{} = {};".format, given, code.values), "}"])

    def dropout_block(self, query: str, key: str) -> str:
        return f"(ulong){self.row(query)} * ((key_count + 3) / 4) + ({key}) / 4"

    def is_kept(self, block: str, word: int | str) -> str:
        return f"{dtypes.uint64.function('philox')}(seed, offset, {block}, {word}) >> 1 < threshold"

    def _extents(self) -> list[int]:
        """A broadcast mask may have more elements than an index holds; nothing counts them."""
        return [largest(each.span, 0 if name == "mask" else each.size) for name, each in self._operands.items()]
