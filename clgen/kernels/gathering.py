"""Many 32-bit constants as a few vector parameters. A launch costs a driver time for each parameter, however small.

As vectors, they stay parameters that `composition` and `few_parameters` can pick and pack one by one.
"""

import struct
from collections.abc import Mapping
from typing import NamedTuple

from clgen.ir.layout import next_power_of_two
from clgen.ir.plan import Constant
from clgen.ir.symbolic import opaque

_LANES = 16
_FEWEST = 8  # fewer are left as they are, which reads better


class Gathered(NamedTuple):
    names: frozenset[str]
    parameters: list[tuple[str, Constant]]  # the widest first, so that at the start of a list they need no padding
    definitions: str  # gives each constant its name again


def gather(words: Mapping[str, tuple[str, int]]) -> Gathered:
    """`words` holds the C type, which must be an integer's, and the value of each constant."""
    names = list(words) if len(words) >= _FEWEST else []
    parameters, definitions = [], list[str]()
    for first in range(0, len(names), _LANES):
        part, vector = names[first : first + _LANES], f"clgen_constants{first // _LANES}"
        width = max(next_power_of_two(len(part)), 2)
        value = _pack(width, *(words[name][1] for name in part))
        parameters.append((f"const int{width} {vector}", Constant(value)))
        definitions += (f"const {words[name][0]} {name} = {vector}.s{lane:x};\n" for lane, name in enumerate(part))
    return Gathered(frozenset(names), parameters, "".join(definitions))


@opaque
def _pack(width: int, *words: int) -> bytes:
    return struct.pack(f"={len(words)}I{4 * (width - len(words))}x", *[word & 0xFFFF_FFFF for word in words])
