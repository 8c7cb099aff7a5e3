"""What every algorithm's kernels know of a sort's operands."""

from typing import Any

from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.layout import Operand, count
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.rows import row_axes
from clgen.kernels.sort.entries import Entries

FIRST_SCRATCH = 3


def declare_input(kernel: KernelBuilder, entries: Entries, step: int, descending: bool) -> None:
    """With the constants that turn its elements into keys."""
    kernel.input("input", 0, entries.stored)
    kernel.size("input_step", step)
    for constant, value in entries.key_constants(descending).items():
        kernel.constant(constant, value, entries.key)


class Rows:
    """`count` rows of `length` elements, of whose sorted order the first `kept` are wanted."""

    def __init__(self, input: Operand, values: Operand, indices: Operand, dimension: int, descending: bool) -> None:
        self._operands, self._descending = {"input": input, "values": values, "indices": indices}, descending
        self._axes, self._along = row_axes(self._operands, dimension)
        self.count, self.length, self.kept = count(self._axes), input.shape[dimension], values.shape[dimension]
        self.entries = Entries(input.dtype, self.length)

    def kernel(
        self, name: str, device: DeviceInfo, is_first: bool, is_last: bool, *extents: int
    ) -> tuple[KernelBuilder, dict[str, Any]]:
        """With its template's context. The first reads the input, and the last fills the outputs."""
        kernel, entries = KernelBuilder(f"sort_{name}", device, list(self._operands.values()), *extents), self.entries
        if is_first or is_last:
            declare_input(kernel, entries, self._along.stride("input"), self._descending)
        if is_last:
            for slot, (output, dtype) in enumerate({"values": entries.stored, "indices": dtypes.int64}.items(), 1):
                kernel.output(output, slot, dtype)
                kernel.size(f"{output}_step", self._along.stride(output))
        walk = kernel.walk("row", self._axes, generic=True)
        return kernel, {"entries": entries, "is_first": is_first, "is_last": is_last, "walk": walk}
