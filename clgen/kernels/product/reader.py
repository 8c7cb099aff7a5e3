"""C that reads a run of a factor's elements: first the loads, and then the prologue on each lane.

A run may span several axes, such as 16 bytes of two nibbles each. Short strides within it are written into the source,
so that a byte or a scale is loaded once, and a counter that tells the nibble becomes a constant.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from clgen.ir import dtypes
from clgen.ir.dtypes import DType
from clgen.ir.expressions import Expression, element, generate, walk
from clgen.ir.layout import ALIGNMENT, Axis, Operand, dividing_width
from clgen.kernels.axes import split_runs
from clgen.kernels.builder import KernelBuilder, Walk
from clgen.kernels.product.prologue import Prologue

PIECE = 8  # the lanes of a run that a product of a few vectors computes at once
_LONGEST_FIXED_STRIDE = 32  # a longer one follows from the matrix's size, and is an argument

Offset = tuple[str, int]  # C for the part that arguments give, and the constant part


class RunWalk(Walk):
    """From run to run, given positions in elements."""

    def __init__(self, kernel: KernelBuilder, name: str, axes: Sequence[Axis], width: int) -> None:
        super().__init__(kernel, name, split_runs(axes, width)[0], generic=False)
        self._shift = width.bit_length() - 1

    def locate(self, position: str) -> str:
        return super().locate(f"(({position}) >> {self._shift})" if self._shift else position)


class _Lane(NamedTuple):
    text: str  # C, in which `{0}` indexes the loads
    place: int = 0  # its first bit, in the word that was loaded
    word: str = ""  # C for that word, if it has 32 bits
    constant: int | None = None
    stored: str = ""  # C for it before it is decoded

    @staticmethod
    def in_word(dtype: DType, word: str, place: int) -> "_Lane":
        return _Lane(dtype.decode_in(word, place), place, word, stored=f"({dtype.storage_type})({word} >> {place})")


class _Load(NamedTuple):
    name: str
    c_type: str
    view: str
    text: str  # C, in which `{0}` is the view's offset


@dataclass(frozen=True)
class Reader:
    name: str
    prologue: Prologue | None
    width: int
    value: Expression
    loads: Sequence[_Load]
    large: str  # as `generate` takes it
    lanes: Mapping[str, tuple[DType, list[_Lane]]]  # by leaf

    @classmethod
    def of(
        cls,
        kernel: KernelBuilder,
        name: str,
        factor: Prologue | Operand,
        along: Sequence[Axis],
        others: Sequence[Axis],
        width: int,
    ) -> "Reader":
        """Runs of `width` along some axes, from wherever the `others` lead. A stored factor is the view `name`."""
        between, within = split_runs(along, width)
        prologue = factor if isinstance(factor, Prologue) else None
        if isinstance(factor, Prologue):
            views = {view.removeprefix(f"{name}_"): view for view in factor.strides(name)}
            operands, value = factor.operands(name), factor.value
        else:
            views, operands, value = {"element0": name}, {name: factor}, element(0, factor.dtype)
        loads, lanes, fixed = list[_Load](), {}, _LONGEST_FIXED_STRIDE if prologue else 1
        for leaf, view in views.items():
            offsets = _lane_offsets(kernel, view, within, fixed)
            steps = [axis.stride(view) for axis in (*between, *others) if axis.size > 1]
            if operand := operands.get(view):
                steps += [axis.stride(view) for axis in within if abs(axis.stride(view)) > fixed]
                count = _elements_per_load(operand, offsets, steps)
                if not kernel.device.is_cpu and count * operand.dtype.itemsize < 4 and _fills_words(operand, offsets):
                    found = _realigned_lanes(view, operand.dtype, offsets, loads)
                else:
                    found = _load_lanes(kernel, view, operand.dtype, offsets, count, loads)
                lanes[leaf] = operand.dtype, list(found)
            elif any(steps) or any(far for far, _ in offsets):
                loads.append(_Load(f"{view}_first", "index_t", view, "{0}"))
                values = (f"({_added(f'{view}_first{{0}}', offset)})" for offset in offsets)
                lanes[leaf] = dtypes.int64, [_Lane(dtypes.int64.cast(each, kernel.index_dtype)) for each in values]
            else:
                lanes[leaf] = dtypes.int64, [_Lane(dtypes.int64.literal(near), constant=near) for _, near in offsets]
        # NVIDIA's GPUs convert an integer at an eighth of the rate at which they add. The instruction that takes
        # the place of that has room for one constant, a mask, so the large float is an argument.
        converts_slowly = prologue and kernel.device.vendor == "nvidia" and not kernel.device.is_cpu
        large = kernel.constant("large_float", 0x4B000000, dtypes.uint32) if converts_slowly else ""
        return cls(name, prologue, width, value, loads, large, lanes)

    @property
    def views(self) -> list[str]:
        """Those whose offsets `load` asks for."""
        return list(dict.fromkeys(load.view for load in self.loads))

    def is_uniform(self, root: Expression) -> bool:
        """Whether it is the same all along a run."""
        varying = {leaf for leaf, (_, values) in self.lanes.items() if len(set(values)) > 1}
        return not any(node.leaf_name in varying for node in walk([root]))

    def factored(self) -> tuple[Expression, Expression | None]:
        """The value as a product whose second factor, such as a group's scale, is the same all along a run."""
        if self.value.operator == "multiply" and self.width > 1:
            for value, scale in self.value.operands, self.value.operands[::-1]:
                if self.is_uniform(scale):
                    return value, scale
        return self.value, None

    def declare(self, extents: str = "") -> str:
        """Registers for the loads of a run, or of an array of runs."""
        return "\n".join(f"{load.c_type} {load.name}{extents};" for load in self.loads)

    def load(self, offset_of: Callable[[str], str], index: str = "") -> str:
        return "\n".join(f"{load.name}{index} = {load.text.format(offset_of(load.view))};" for load in self.loads)

    def compute(
        self,
        target: str,
        dtype: DType,
        index: str = "",
        lanes: range | None = None,
        root: Expression | None = None,
        totals: str = "",
    ) -> str:
        """Fills the array `target` with these lanes of the value, or of another root, as `dtype`.

        `totals` is an array of the row's totals.
        """
        lanes, root = lanes or range(self.width), self.value if root is None else root
        lines, leaves = ["{"], {}
        for node in walk([root]):
            leaf = node.leaf_name or ""
            if leaf in self.lanes:
                stored, values = self.lanes[leaf]
                if len({values[lane] for lane in lanes}) == 1:
                    only = values[lanes[0]].text.format(index)
                    lines.append(f"const {stored.c_type} {self.name}_{leaf}_lane = {only};")
                    leaves[leaf] = f"{self.name}_{leaf}_lane"
                    continue
                listed = ", ".join(values[lane].text.format(index) for lane in lanes)
                lines.append(f"const {stored.c_type} {self.name}_{leaf}_lanes[{len(lanes)}] = {{{listed}}};")
                leaves[leaf] = f"{self.name}_{leaf}_lanes[lane]"
                if self.large and stored.is_integer:
                    listed = ", ".join(str(values[lane].place) for lane in lanes)
                    lines.append(f"const uint {self.name}_{leaf}_places[{len(lanes)}] = {{{listed}}};")
                    leaves[f"{leaf}_place"] = f"{self.name}_{leaf}_places[lane]"
            elif leaf and node.operator == "table":
                leaves[leaf] = self._entry(node.value)
            elif leaf:
                leaves[leaf] = f"{totals}[{node.value}]" if node.operator == "accumulated" else f"{self.name}_{leaf}"
        code = generate([root], leaves, large=self.large)
        lines += "#pragma unroll", f"for (int lane = 0; lane < {len(lanes)}; lane++) {{", code.statements
        return "\n".join([*lines, f"{target}[lane] = {dtype.cast(code.values[0], root.dtype)};", "}", "}"])

    def _entry(self, number: int) -> str:
        """C for the table's entry at `{0}`."""
        assert self.prologue
        table, name = self.prologue.tables[number], f"{self.name}_table{number}"
        dtype, last = (table.dtype, f"{name}_last") if isinstance(table, Operand) else (dtypes.float32, len(table) - 1)
        positive = "({0} > 0 ? {0} : 0)"
        index = f"(index_t)({positive} < {last} ? {positive} : {last})"
        if self.large and not isinstance(table, Operand):
            # Counted in bytes, the index shares its shift with the one that cut it out.
            return f"*(__local const float *)((__local const char *){name} + ((uint)({index}) << 2))"
        return dtype.load(name, index)


def declare_operands(kernel: KernelBuilder, name: str, prologue: Prologue, first_slot: int, first_scalar: int) -> None:
    for slot, (view, operand) in enumerate(prologue.operands(name).items(), first_slot):
        kernel.input(view, slot, operand.dtype)
        if view.startswith(f"{name}_table"):
            kernel.size(f"{view}_last", operand.size - 1)
    for index, dtype in enumerate(prologue.scalars):
        kernel.scalar(f"{name}_scalar{index}", first_scalar + index, dtype)


def stride_of(kernel: KernelBuilder, name: str, stride: int) -> str:
    """C for a stride: a number if it is a format's, or else the argument `name`."""
    return kernel.size(name, stride) if abs(stride) > _LONGEST_FIXED_STRIDE else str(int(stride))


def _lane_offsets(kernel: KernelBuilder, view: str, within: Sequence[Axis], fixed: int) -> list[Offset]:
    offsets: list[Offset] = [("", 0)]
    for number, axis in enumerate(within):
        stride, steps = axis.stride(view), range(axis.size)
        if axis.size > 1 and abs(stride) > fixed:
            name = kernel.size(f"{view}_within_stride{number}", stride)
            offsets = [(far + f" + {step} * {name}" * (step > 0), near) for far, near in offsets for step in steps]
        elif axis.size > 1:
            offsets = [(far, near + step * int(stride)) for far, near in offsets for step in steps]
    return offsets


def _added(base: str, offset: Offset) -> str:
    return f"{base}{offset[0]}" + f" + {offset[1]}" * (offset[1] != 0)


def _elements_per_load(operand: Operand, offsets: Sequence[Offset], steps: Sequence[int]) -> int:
    """The most that are aligned, and that read no element which the run does not need."""
    if not operand.aligned or operand.dtype.kind == "complex":
        return 1
    needed, count = {near for _, near in offsets}, ALIGNMENT // operand.dtype.itemsize
    while count > 1 and any(near ^ lane not in needed for near in needed for lane in range(count)):
        count //= 2
    return int(dividing_width(count, *steps))


def _load_lanes(
    kernel: KernelBuilder, view: str, dtype: DType, offsets: Sequence[Offset], count: int, loads: list[_Load]
) -> Iterator[_Lane]:
    """Adds to `loads`. A GPU's compiler would split a vector of short elements, so it gets words."""
    in_word = 4 // dtype.itemsize if dtype.itemsize < 4 <= count * dtype.itemsize and not kernel.device.is_cpu else 1
    length = count // in_word
    c_type = ("uint" if in_word > 1 else dtype.storage_type) + str(length) * (length > 1)
    names: dict[Offset, str] = {}
    for far, near in offsets:
        start, lane = (far, near - near % count), near % count
        if start not in names:
            names[start] = f"{view}_load{len(names)}"
            text = f"*(__global const {c_type} *)({view} + ({_added('{0}', start)}))"
            loads.append(_Load(names[start], c_type, view, text))
        stored = f"{names[start]}{{0}}" + f".s{lane // in_word:x}" * (length > 1)
        if in_word > 1:
            yield _Lane.in_word(dtype, stored, lane % in_word * 8 * dtype.itemsize)
        else:
            yield _Lane(dtype.decode(stored), 0, stored * (dtype.itemsize == 4), stored=stored)


def _fills_words(operand: Operand, offsets: Sequence[Offset]) -> bool:
    """Whether a run reads two or more words' worth of neighbours, and nothing else."""
    words, rest = divmod(len(needed := set(offsets)) * operand.dtype.itemsize, 4)
    return words > 1 and not rest and needed == {("", near) for near in range(len(needed))}


def _realigned_lanes(view: str, dtype: DType, offsets: Sequence[Offset], loads: list[_Load]) -> Iterator[_Lane]:
    """Adds to `loads` the aligned words that hold a run which may start anywhere, as GGUF's blocks of 18 bytes do."""
    words, skew = len(set(offsets)) * dtype.itemsize // 4, f"((uint)({view}_offset + {{0}}) * {dtype.itemsize} & 3)"
    first = f"((__global const uint *)((__global const char *)({view} + ({{0}})) - {skew}))"
    loads.append(_Load(f"{view}_skew", "uint", view, f"8 * {skew}"))
    # A run that happens to be aligned has nothing in the last word, which may then lie outside the buffer.
    for word, index in enumerate([*range(words), f"{words} - !{skew}"]):
        loads.append(_Load(f"{view}_load{word}", "uint", view, f"{first}[{index}]"))
    for _, near in offsets:
        word, place = divmod(8 * dtype.itemsize * near, 32)
        stored = f"(uint)(upsample({view}_load{word + 1}{{0}}, {view}_load{word}{{0}}) >> {view}_skew{{0}})"
        yield _Lane.in_word(dtype, stored, place)
