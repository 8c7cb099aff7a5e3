"""What the model of tiles, by which defaults are chosen, says of any settings: before a build, or at other sizes."""

from collections.abc import Sequence

from clgen.ir.device_info import DeviceInfo
from clgen.ir.symbolic import opaque
from clgen.kernels import matrix_units
from clgen.kernels.product import (
    algorithms,
    fragments,
    matrix,
    matrix_vector,
    matrix_vector_defaults,
    packed,
    tiled,
    tiles,
)
from clgen.kernels.product.contraction import Contraction
from clgen.kernels.product.tiles import Tile, Work
from clgen.kernels.space import Settings

Knobs = tuple[tuple[str, int | str], ...]

_UNTILED = ("matrix_vector", "depthwise")


def borrowed(product: Contraction, settings: Settings, device: DeviceInfo) -> Settings | None:
    """Another problem's winner, without a split that this product is too brief for."""
    if settings["algorithm"] == "matrix_vector":
        return matrix_vector_defaults.borrowed(product, settings, device)
    if settings["algorithm"] in ("packed", "depthwise"):
        return settings
    return tiles.unsplit_if_brief(settings, _tile(settings, device), product, device)


def gain_kept(product: Contraction, settings: Settings, sizes: Sequence[int], device: DeviceInfo) -> float:
    """A winner's rate carries over. What it and the default lose to padding and idle units does not."""
    # Sizes may come from an imported file.
    if len(sizes) != 4 or not all((*sizes, *product.sizes)):
        return 0.0
    if matrix_vector.serves(product):
        return float(_streams_alike(product.for_tiles().sizes, sizes))
    # The model knows neither what a prologue costs, nor the default that a winner of a few rows has beaten.
    if product.prologues or min(sizes[1:3]) <= matrix_vector.MOST_VECTORS:
        return 0.0
    defaults = tuple((tuple(each.settings.items()), each.rate) for each in algorithms.candidates(product, device))
    here = Work.of(product, device)
    return _gain_kept(tuple(settings.items()), defaults, here, Work._make([*sizes, here.most_splits]), device)


def _streams_alike(own: Sequence[int], theirs: Sequence[int]) -> bool:
    """With as many vectors and a like depth, a longer matrix only has more work-groups of the same kind."""
    (vectors, length), (their_vectors, their_length) = sorted(own[1:3]), sorted(theirs[1:3])
    is_as_deep = own[3] < 3 * theirs[3] and theirs[3] < 3 * own[3]
    return vectors == their_vectors and is_as_deep and 2 * own[0] * length > theirs[0] * their_length


@opaque
def _gain_kept(
    knobs: Knobs, defaults: Sequence[tuple[Knobs, float]], here: Work, there: Work, device: DeviceInfo
) -> float:
    def gain(work: Work) -> float:
        return min(_cost(dict(each), work, device, rate) for each, rate in defaults) / _cost(dict(knobs), work, device)

    return gain(here) / gain(there)


def slowdown(product: Contraction, settings: Settings, best: Settings, device: DeviceInfo) -> float:
    """How many times as long as `best` the settings would take, even if their instructions reached their peak rate."""
    if not all(product.sizes) or not {settings["algorithm"], best["algorithm"]}.isdisjoint(_UNTILED):
        return 0.0
    work = Work.of(product, device)
    return _cost(settings, work, device) / _cost(best, work, device)


def _cost(settings: Settings, work: Work, device: DeviceInfo, rate: float | None = None) -> float:
    if settings["algorithm"] == "packed":
        return packed.cost(packed.Blocking.of(settings), work, device)
    tile = _tile(settings, device)
    return tile.cost(work, device, rate or tile.peak)


def _tile(settings: Settings, device: DeviceInfo) -> Tile:
    if settings["algorithm"] == "fragments":
        return fragments.Tiling.of(matrix_units.UNITS[device.matrix_unit], settings).tile
    return (matrix.Teams if settings["algorithm"] == "matrix" else tiled.Tiling).of(settings).tile
