"""Looks both weights of a byte up at once, for a product of a few rows with a format such as nf4.

One nibble at a time, such a product waits for local memory. Here each byte has a word with its two entries in float16,
which is no coarser than the rounding to 16 bits that a prologue allows. Scales and sums stay in float32.
"""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from clgen.ir.dtypes import float16, uint8
from clgen.ir.expressions import evaluate, walk
from clgen.kernels.product.reader import PIECE, Reader


@dataclass(frozen=True)
class ByteTable:
    reader: Reader
    leaf: str  # the source of the bytes
    words: tuple[int, ...]
    replaced: str  # the name of the table that the kernel no longer reads, if any
    banks: ClassVar[int] = 32  # of local memory. Each has a copy of the table, so that no lane waits for another.
    local_bytes: ClassVar[int] = 256 * banks * 4

    @classmethod
    def of(cls, reader: Reader) -> Self | None:
        """None unless neighbours in a run are constants that one byte picks, times a scale of the whole run."""
        entry, scale = reader.factored()
        prologue = reader.prologue
        if not prologue or prologue.dtype.itemsize != 2 or reader.width < PIECE or entry.operator != "lookup":
            return None
        number, index = entry.operands[0].value, entry.operands[1]
        table = prologue.tables[number]
        leaves = {node.leaf_name for node in walk([index]) if node.leaf_name}
        if not isinstance(table, tuple) or not leaves <= reader.lanes.keys():
            return None
        constants = {leaf: [lane.constant for lane in reader.lanes[leaf][1]] for leaf in leaves}
        sources = [leaf for leaf, values in constants.items() if None in values]
        if len(sources) != 1 or any(values[2:] != values[:-2] for values in constants.values()):
            return None
        stored, lanes = reader.lanes[sources[0]]
        if stored is not uint8 or lanes[::2] != lanes[1::2] or not all(lane.word for lane in lanes):
            return None
        known = {sources[0]: np.arange(256, dtype=np.uint8), f"table{number}": np.array(table, np.float32)}
        halves = ({leaf: values[half] for leaf, values in constants.items()} | known for half in (0, 1))
        entries = np.stack([evaluate([entry], each)[0] for each in halves], 1)
        limits, sizes = np.finfo(np.float16), abs(entries[entries != 0])
        if not np.all((limits.tiny <= sizes) & (sizes <= limits.max)):
            return None
        is_still_read = scale is not None and any(node.leaf_name == f"table{number}" for node in walk([scale]))
        words = tuple(entries.astype("<f2").view("<u4").ravel().tolist())
        return cls(reader, sources[0], words, "" if is_still_read else f"{reader.name}_table{number}")

    def compute(self, target: str, index: str, start: int) -> str:
        """Fills the array `target` with the entries of the piece that begins at lane `start`."""
        lines = []
        for at in range(0, PIECE, 2):
            lane = self.reader.lanes[self.leaf][1][start + at]
            entry = f"{uint8.function('entry_for')}(own_copy, {self.banks}, {lane.word.format(index)}, {lane.place})"
            lines.append(f"const uint both{at} = {entry};")
            lines += (f"{target}[{at + half}] = {float16.decode_in(f'both{at}', 16 * half)};" for half in (0, 1))
        return "\n".join(lines)
