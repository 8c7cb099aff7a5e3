"""The choice among the portable tiled product, those on matrix units, the one for CPUs and that for few vectors."""

from dataclasses import replace

from clgen.ir.device_info import DeviceInfo
from clgen.ir.layout import Axis
from clgen.ir.plan import Plan
from clgen.kernels.matrix_units import uses_matrix_units
from clgen.kernels.product import fragments, matrix, matrix_vector, matrix_vector_defaults, packed, tiled, tiles
from clgen.kernels.product.contraction import Contraction
from clgen.kernels.space import Grid, Settings

_PLANS = {
    "tiled": tiled.plan,
    "matrix": matrix.plan,
    "fragments": fragments.plan,
    "matrix_vector": matrix_vector.plan,
    "packed": packed.plan,
}


def variant(product: Contraction) -> str:
    prologues = (f"{factor} {prologue.describe()}" for factor, prologue in product.prologues.items())
    return " ".join(
        [tiled.layout(product), *["tf32"] * (product.precision == "tf32"), *prologues, *["gated"] * bool(product.gate)]
    )


def grids(product: Contraction, device: DeviceInfo) -> list[Grid]:
    if product.needs_few_vectors:
        return matrix_vector.grids(product, device)
    return [
        tiled.grid(product.accumulator, device, product.table_bytes),
        *matrix.grids(product, device),
        *fragments.grids(product, device),
        *packed.grids(product, device),
        *matrix_vector.grids(product, device),
    ]


def default(product: Contraction, device: DeviceInfo) -> Settings:
    """Of a few proven tiles, the one with the least time lost to padding and to idle compute units."""
    if settings := matrix_vector_defaults.default(product, device):
        return settings
    return tiles.cheapest(candidates(product, device), product, device)


def candidates(product: Contraction, device: DeviceInfo) -> list[tiles.Candidate]:
    return [each for algorithm in (tiled, matrix, fragments, packed) for each in algorithm.candidates(product, device)]


def plan(product: Contraction, settings: Settings, device: DeviceInfo) -> Plan:
    if not product.sizes[3] and uses_matrix_units(settings):
        # Three of a strided 1×1 convolution's four phases have no terms. A lighter kernel stores them, in one build.
        product = replace(product, depth=[Axis(0, {})], windows=())
        settings = tiles.cheapest(tiled.candidates(product, device), product, device)
    return _PLANS[str(settings["algorithm"])](product, settings, device)
