"""Where sums go: through the epilogue into the output, or, when the depth is split over groups, into partial sums.

A second kernel adds the partial sums in a fixed order, so results repeat, which they would not with atomics.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.expressions import Expression, accumulated, generate
from clgen.ir.layout import Axis, Operand, ceil_div, count
from clgen.ir.plan import Launch, Plan
from clgen.ir.symbolic import largest
from clgen.kernels import vectors
from clgen.kernels.axes import as_seen_by, refined
from clgen.kernels.builder import KernelBuilder, Walk
from clgen.kernels.product.contraction import Contraction
from clgen.kernels.sizing import group_size_up_to
from clgen.kernels.views import View

PARTIALS = "partials"


@dataclass(frozen=True)
class Results:
    """Writes runs of `width` results. The last view is the destination, and those before it feed the epilogue."""

    views: Sequence[View]
    epilogue: Expression
    width: int

    @classmethod
    def along(
        cls, kernel: KernelBuilder, product: Contraction, split: bool, axis: Axis, others: Sequence[Axis], width: int
    ) -> "Results":
        if split:
            kernel.output(PARTIALS, len(product.operands), product.accumulator)
            kernel.size(f"{PARTIALS}_start", 0)
            operands, epilogue = {PARTIALS: Operand.dense(product.accumulator, ())}, accumulated(product.accumulator)
        else:
            operands, epilogue = {name: product.operands[name] for name in product.results}, product.epilogue
        views = [
            View.along(kernel, name, operand, axis, [*others, Axis(1, product.starts)], width)
            for name, operand in operands.items()
        ]
        return cls(views, epilogue, width)

    def declare(self, runs: int) -> str:
        """Room for what the epilogue reads for several runs."""
        return "\n".join(f"{view.dtype.c_type} {view.name}_runs[{runs}][{self.width}];" for view in self.views[:-1])

    def read(self, run: str, *offsets: Walk) -> str:
        """Each view's offset is the sum of its offsets in the walks."""
        return "\n".join(
            _locate(view, offsets) + view.read(f"{view.name}_at", vectors.lanes(f"{view.name}_runs[{run}]", self.width))
            for view in self.views[:-1]
        )

    def write(self, sums: Sequence[str], *offsets: Walk) -> str:
        """Statements that finish and store a run."""
        return "\n".join([self.declare(1), self.read("0", *offsets), self.store("0", sums, *offsets)])

    def store(self, run: str, sums: Sequence[str], *offsets: Walk) -> str:
        """Like `write`, for a run that has been read. A gated product has its second sum in `gate_sum`."""
        *sources, target = self.views
        lines = [_locate(target, offsets) + f"{target.dtype.c_type} {target.name}_lanes[{self.width}];"]
        for lane, total in enumerate(sums):
            leaves = {view.name: f"{view.name}_runs[{run}][{lane}]" for view in sources} | {"accumulated0": total}
            leaves["accumulated1"] = "gate_sum"
            code = generate([self.epilogue], leaves, prefix=f"lane{lane}_term")
            value = target.dtype.cast(code.values[0], self.epilogue.dtype)
            lines += [code.statements, f"{target.name}_lanes[{lane}] = {value};"]
        lines.append(target.write(f"{target.name}_at", vectors.lanes(f"{target.name}_lanes", self.width)))
        return "\n".join(lines)


def _locate(view: View, offsets: Sequence[Walk]) -> str:
    offset = " + ".join([f"{view.name}_start", *(walk.offset(view.name) for walk in offsets)])
    return f"const index_t {view.name}_at = {offset};\n"


def multiply_add(dtype: DType, total: str, left: str, right: str) -> str:
    """Written as a product and a sum, which compilers fuse where that is fast; `fma` is emulated on some GPUs."""
    if dtype.kind == "complex":
        return f"{total} += {dtype.function('multiply')}({left}, {right});"
    return f"{total} = {left} * {right} + {total};"


def with_partials(product: Contraction) -> Contraction:
    """The product, with the strides of one split's partial sums added to its axes."""
    axes = iter(refined(product.result_axes, Axis(partial_count(product), {PARTIALS: 1})))
    batch, rows, columns = ([next(axes) for _ in group] for group in (product.batch, product.rows, product.columns))
    return replace(product, batch=batch, rows=rows, columns=columns)


def partial_count(product: Contraction) -> int:
    return count(product.result_axes)


def most_splits(product: Contraction, device: DeviceInfo) -> int:
    """As many as fit the largest buffer, and keep the scratch memory modest."""
    if product.gate:  # partial sums have room for one sum only
        return 1
    return largest(min(device.max_buffer, 2**28) // ((partial_count(product) or 1) * product.accumulator.itemsize), 1)


def finished(launch: Launch, product: Contraction, splits: int, device: DeviceInfo) -> Plan:
    """The plan of a launch that writes partial sums, and of the launch that adds them."""
    total = partial_count(product)
    kernel = product.builder("add_partials", device, product.results, total * splits)
    kernel.input(PARTIALS, len(product.operands), product.accumulator)
    kernel.size("result_count", total)
    kernel.size("splits", splits)
    group_size = group_size_up_to(device, 256)
    split_lanes = min(8, group_size) if splits >= 32 and not device.is_cpu else 1
    axes = as_seen_by(product.results, product.result_axes)
    addition = kernel.launch(
        "product/add_partials.mako",
        ceil_div(total, group_size // split_lanes),
        group_size,
        dtype=product.accumulator,
        split_lanes=split_lanes,
        walk=kernel.walk("result", axes, generic=True),
        results=Results.along(kernel, product, False, axes[-1], (), 1),
    )
    return Plan((launch, addition), (total * splits * product.accumulator.itemsize,))
