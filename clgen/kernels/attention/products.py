"""The matrix products within a tile, as templates/attention/products.mako needs them. Strings are C."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from clgen.ir.layout import ceil_div
from clgen.kernels.attention.tiles import PADDING, Tiling
from clgen.kernels.attention.views import COUNTS, Views


@dataclass(frozen=True)
class Block:
    """Positions by features of an operand, and where they go in `stage`. Beyond the operand's edges they are zero."""

    operand: str
    first_row: str
    first_column: str
    rows: int
    columns: int
    pitch: int
    start: int = 0
    transposed: bool = False

    @property
    def row_count(self) -> str:
        return COUNTS[self.operand][0]

    @property
    def column_count(self) -> str:
        return COUNTS[self.operand][1]


@dataclass(frozen=True)
class Product:
    """A work-item's `columns` by `runs` vectors of a product."""

    depth: str
    blocks: Callable[[str], Sequence[Block]]  # those that a step along the depth reads
    columns: int
    runs: int
    left: str  # the first of four factors: for column j and steps k to k + 3, or else step k and columns from 4 j
    left_along_depth: bool
    right: Callable[[str], str]  # the first lane of run i, at a given step
    needed: str  # false for a work-item whose results all lie beyond an edge


def comparing(tiling: Tiling, by_row: str, first_row: str, by_column: str, first_column: str) -> Product:
    """The dot product of each row's features with each column's."""
    depth, pitch, start = tiling.tile_depth, tiling.tile_depth + PADDING, tiling.tile_depth * tiling.pitch
    needed = "item_row < rows_left && item_column < columns_left"
    if tiling.problem.causal:
        last_row = (tiling.runs - 1) * tiling.run_step + tiling.vector_width
        seen = f"item_row < diagonal + item_column + {tiling.item_columns}"
        needed += f" && {seen if tiling.is_backward else f'item_column < diagonal + item_row + {last_row}'}"
    return Product(
        COUNTS[by_row][1],
        lambda step: [
            Block(by_row, first_row, step, tiling.tile_rows, depth, tiling.pitch, transposed=True),
            Block(by_column, first_column, step, tiling.tile_columns, depth, pitch, start),
        ],
        tiling.item_columns,
        tiling.runs,
        f"stage[{start} + (item_column + j) * {pitch} + k]",
        True,
        lambda k: f"stage[{k} * {tiling.pitch} + item_row + i * {tiling.run_step}]",
        needed,
    )


def over_columns(tiling: Tiling, operand: str, first_column: str) -> Product:
    """For each row, the columns' features summed with `weights`."""
    features = tiling.slice_size // tiling.group_columns
    return Product(
        "columns_left",
        _sliced(tiling, operand, first_column),
        features,
        tiling.runs,
        f"stage[k * {tiling.slice_size} + across * {features} + 4 * j]",
        False,
        lambda k: f"weights[(step + {k}) * {tiling.pitch} + item_row + i * {tiling.run_step}]",
        "item_row < rows_left",
    )


def over_rows(tiling: Tiling, operand: str, first_row: str) -> Product:
    """For each column, the rows' features summed with `weights`. Here the features lie along the vectors."""
    run_step = tiling.group_rows * tiling.vector_width
    return Product(
        "rows_left",
        _sliced(tiling, operand, first_row),
        tiling.item_columns,
        tiling.slice_size // run_step,
        f"weights[(item_column + j) * {tiling.pitch} + step + k]",
        True,
        lambda k: f"stage[{k} * {tiling.slice_size} + item_feature + i * {run_step}]",
        "item_column < columns_left",
    )


def context(tiling: Tiling, views: Views) -> dict[str, Any]:
    """The names that products.mako uses."""
    dtype = tiling.problem.query.dtype
    access = min(views.width(name) for name in COUNTS if name in tiling.problem.read)
    blocks = max(tiling.tile_rows, tiling.slice_size), tiling.tile_columns
    # A CPU has no other work-items to run while it waits, so reading ahead would only add a copy.
    staged = [] if views.kernel.device.is_cpu else [size * tiling.tile_depth // access for size in blocks]
    vector = f"{dtype.c_type}{tiling.vector_width}"
    return {
        # Without the hint, Intel's CPU runtime takes the vectors apart to vectorise across work-items instead.
        "preamble": f"__attribute__((vec_type_hint({vector})))" if views.kernel.device.is_cpu else "",
        "tiling": tiling,
        "vector": vector,
        "features": tiling.slice_size // tiling.group_columns,
        "access": access,
        "stored": dtype.storage_type + str(access) * (access > 1),
        "staged_counts": [ceil_div(count, tiling.group_size) for count in staged],
    }


def _sliced(tiling: Tiling, operand: str, first: str) -> Callable[[str], Sequence[Block]]:
    size = tiling.slice_size
    return lambda step: [Block(operand, f"{first} + {step}", "first_feature", tiling.tile_depth, size, size)]
