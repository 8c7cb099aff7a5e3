"""One description of each vendor's matrix instruction. Its template in templates/fragments spells the instruction.

In `sums[M][N] += a[M][K] * b[N][K]`, a warp (wavefront, sub-group) holds each of the three as a fragment, spread over
its lanes' registers. A description may join several instructions, and may exchange the hardware's two factors. It is
turned so that a lane holds few rows of the sums: a softmax then works along its own registers.

K counts 16-bit elements. An element of 8 or 32 bits lies where its bytes do, since the order of a sum's terms is free.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from clgen import rendering
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.layout import ALIGNMENT
from clgen.kernels import vectors
from clgen.kernels.space import Settings

N = 16
CHUNK_BYTES = ALIGNMENT  # the widest load
NVIDIA_LOCAL_BYTES = 48 * 1024 - 256  # its driver takes a little for itself


@dataclass(frozen=True)
class Layout:
    """Element `e` of `lane` lies at [outer][inner]. Each is C, and the sum of a term in `lane` and one in `e`."""

    count: int  # of a lane's elements
    outer: str
    inner: str

    def at(self, lane: int, e: int) -> tuple[int, int]:
        outer, inner = eval(f"{self.outer}, {self.inner}".replace("/", "//"), {"lane": lane, "e": e})
        return outer, inner

    @property
    def words(self) -> int:
        return self.count // 2

    @cached_property
    def run(self) -> int:
        """How many of a lane's elements in a row are neighbours, as far as one load of 16-bit elements reaches."""
        return next(run for run in (8, 4, 2, 1) if run <= self.count and self.at(0, run - 1) == (0, run - 1))


@dataclass(frozen=True)
class Unit:
    template: str
    lanes: int
    rows: int  # M
    depth: int  # K
    a: Layout
    b: Layout
    sums: Layout
    # By arithmetic, the rate that a large tile should reach, in multiples of the portable product's. It only chooses
    # defaults. Those of "mma" are from an H200, and the others are estimates from the vendors' peak rates.
    rates: Mapping[str, float]
    # Of a lane's 256 registers: how many may hold a product's sums, and how many all of attention's fragments.
    # With more, the vendor's compiler spills.
    most_sums: int = 128
    most_held: int = 176
    copies_async: bool = False  # from global to local memory
    loads_transposed: bool = False  # from local memory
    has_pairs: bool = False  # arithmetic on both halves of a register, in float16 and bfloat16
    chains: bool = True  # whether sums can become the next product's `a`, as attention needs

    @cached_property
    def slot_rows(self) -> list[int]:
        """The rows of the sums that the first lane holds."""
        return sorted({self.sums.at(0, e)[0] for e in range(self.sums.count)})

    @cached_property
    def row_sharers(self) -> list[int]:
        """The bits of a lane's number that can change while it keeps its rows."""
        return [1 << bit for bit in range(self.lanes.bit_length() - 1) if self.sums.at(1 << bit, 0)[0] == 0]

    def functions(self, arithmetic: str, dtype: DType) -> str:
        """The C that templates/fragments/fragments.mako describes."""
        template = f"fragments/{self.template}.mako"
        return rendering.render(template, unit=self, arithmetic=arithmetic, stored=dtype, vectors=vectors)


_MMA_ROWS = Layout(8, "lane / 4 + e / 2 % 2 * 8", "lane % 4 * 2 + e % 2 + e / 4 * 8")
_MMA = Unit(
    "nvidia",
    lanes=32,
    rows=16,
    depth=16,
    a=_MMA_ROWS,
    b=Layout(8, "lane / 4 + e / 4 * 8", "lane % 4 * 2 + e % 2 + e / 2 % 2 * 8"),
    sums=_MMA_ROWS,
    rates={"f16": 7, "bf16": 7, "i8": 12, "tf32": 3, "split": 1.25},
    most_held=224,
    copies_async=True,
    loads_transposed=True,
    has_pairs=True,
)
_WHOLE_ROW = Layout(16, "lane % 16", "e")
_HALF_ROW = Layout(8, "lane % 16", "lane / 16 * 8 + e")
_QUARTER_ROW = Layout(4, "lane % 16", "lane / 16 * 4 + e")
_OWN_ROW = Layout(16, "lane", "e")
_USUAL_RATES = {"f16": 4, "bf16": 4, "i8": 10}
_INTEL_LIMITS: dict[str, Any] = {"most_sums": 64, "most_held": 160}

UNITS = {
    "hopper": _MMA,  # beside its warpgroups
    "mma": _MMA,
    # On these, tf32 has the rate of plain float32, so three products in its place are a loss.
    "mma_geforce": replace(_MMA, rates={"f16": 3.5, "bf16": 3.5, "i8": 14, "tf32": 1.5, "split": 0.5}),
    "mma_turing": replace(_MMA, rates={"f16": 3.5, "i8": 14}, copies_async=False, has_pairs=False),
    "wmma_gfx11": Unit(
        "amd_wmma",
        32,
        16,
        16,
        _WHOLE_ROW,
        _WHOLE_ROW,
        Layout(8, "lane % 16", "lane / 16 + e * 2"),
        _USUAL_RATES,
        most_held=168,
    ),
    "wmma_gfx12": Unit("amd_wmma", 32, 16, 16, _HALF_ROW, _HALF_ROW, _HALF_ROW, _USUAL_RATES, most_held=160),
    "mfma": Unit("amd_mfma", 64, 16, 16, _QUARTER_ROW, _QUARTER_ROW, _QUARTER_ROW, _USUAL_RATES),
    "packed_dots": Unit(
        "amd_dots",
        lanes=32,
        rows=16,
        depth=8,
        a=Layout(16, "lane / 4 + e / 8 * 8", "e % 8"),
        b=Layout(32, "lane % 4 + e / 8 * 4", "e % 8"),
        sums=Layout(8, "lane / 4 + e / 4 * 8", "lane % 4 + e % 4 * 4"),
        rates={"f16": 1.8, "i8": 8},
        chains=False,
    ),
    "dpas8": Unit(
        "intel", 8, 8, 16, _OWN_ROW, Layout(32, "e / 2", "lane * 2 + e % 2"), _OWN_ROW, _USUAL_RATES, **_INTEL_LIMITS
    ),
    "dpas16": Unit("intel", 16, 16, 16, _OWN_ROW, Layout(16, "e", "lane"), _OWN_ROW, _USUAL_RATES, **_INTEL_LIMITS),
}


def unit_of(device: DeviceInfo) -> Unit | None:
    return UNITS.get(device.matrix_unit)


def uses_matrix_units(settings: Settings) -> bool:
    return settings.get("algorithm") in ("matrix", "fragments", "warpgroups") or "arithmetic" in settings


def local_bytes(unit: Unit, device: DeviceInfo) -> int:
    """The most that a kernel on fragments may declare."""
    return min(device.local_memory, NVIDIA_LOCAL_BYTES) if unit.template == "nvidia" else device.local_memory
