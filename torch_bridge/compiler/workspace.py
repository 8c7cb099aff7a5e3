"""Places the buffers that live only during a run in a few large pieces of memory, reusing what is no longer needed."""

import bisect
from collections import defaultdict
from collections.abc import Sequence

from clgen.ir.layout import round_up
from torch_bridge.compiler.steps import Buffer

_GRANULE = 512


def arrange(uses: Sequence[Sequence[Buffer]], largest: int) -> tuple[list[int], dict[Buffer, tuple[int, int]]]:
    """Given the buffers of each step: the pieces' sizes, and each buffer's piece and offset.

    A piece is larger than `largest` only if a single buffer is.
    """
    first = {buffer: at for at, buffers in reversed(list(enumerate(uses))) for buffer in buffers}
    last = {buffer: at for at, buffers in enumerate(uses) for buffer in buffers}
    sizes: list[int] = []
    taken: defaultdict[int, list[tuple[int, int, int, int]]] = defaultdict(list)  # start, end, first and last step
    places = {}
    # Small buffers fill the gaps between large ones, which would not work the other way round.
    for buffer in sorted(first, key=lambda buffer: -buffer.nbytes):
        size, born, dies = round_up(buffer.nbytes, _GRANULE), first[buffer], last[buffer]
        for piece in range(len(sizes) + 1):
            offset = 0
            for start, end, other_born, other_dies in taken[piece]:
                if other_born <= dies and born <= other_dies:
                    if offset + size <= start:
                        break
                    offset = max(offset, end)
            if not offset or offset + size <= max(largest, sizes[piece]):
                break
        sizes += [0] * (piece == len(sizes))
        sizes[piece] = max(sizes[piece], offset + buffer.nbytes)
        bisect.insort(taken[piece], (offset, offset + size, born, dies))
        places[buffer] = piece, offset
    return sizes, places
