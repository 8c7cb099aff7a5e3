"""The gradient of attention. The weights are computed again, tile by tile."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from clgen.errors import ProblemError
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.expressions.evaluation import convert
from clgen.ir.layout import Array, Operand, ceil_div
from clgen.ir.plan import Plan
from clgen.kernels.attention import fragment_tiling, fragments, products, tiles
from clgen.kernels.attention.forward import AttentionProblem
from clgen.kernels.attention.problem import Attention
from clgen.kernels.attention.views import Views
from clgen.kernels.contract import Problem, Sample, random_values
from clgen.kernels.matrix_units import uses_matrix_units
from clgen.kernels.space import Settings, Space

_MOST_SPLITS = 16  # each costs a copy of the queries' gradient


@dataclass(frozen=True, kw_only=True)
class AttentionBackwardProblem(Attention):
    """Reads the forward pass's inputs, its output, peak and excess, and the output's `gradient`.

    Writes the gradients of the query, the key and the value, which lie in memory as `results` say.
    """

    gradient: Operand
    results: tuple[Operand, ...]

    direction = "backward"

    def __post_init__(self) -> None:
        super().__post_init__()
        given, wanted = (self.gradient, *self.results), (self.output, self.query, self.key, self.value)
        if [(each.dtype, each.shape) for each in given] != [(each.dtype, each.shape) for each in wanted]:
            raise ProblemError(f"the gradients {given} differ in dtype or shape from {wanted}")

    @classmethod
    def of(cls, forward: Attention) -> "AttentionBackwardProblem":
        """With every gradient in the memory order of its tensor."""
        results = tuple(Operand.dense(each.dtype, each.shape, each.order) for each in forward.inputs[:3])
        return cls(*_shared_fields(forward), gradient=forward.output, results=results)  # type: ignore[arg-type]

    @property
    def read(self) -> dict[str, Operand]:
        saved = {"output": self.output, "peak": self.statistic, "excess": self.statistic}
        return super().read | saved | {"gradient": self.gradient}

    @property
    def written(self) -> dict[str, Operand]:
        return dict(zip(("query_gradient", "key_gradient", "value_gradient"), self.results, strict=True))

    def space(self, device: DeviceInfo) -> Space:
        return Space(*tiles.grids(self, device, groups_per_unit=(2, 5)), *fragment_tiling.grids(self, device))

    def default(self, device: DeviceInfo) -> Settings:
        return fragment_tiling.default(self, device) or tiles.default(self, device, groups_per_unit=5)

    def plan(self, settings: Settings, device: DeviceInfo) -> Plan:
        if uses_matrix_units(settings):
            return fragments.backward(self, settings, device)
        tiling, itemsize = tiles.Tiling.of(self, settings), self.statistic.dtype.itemsize
        (batch, heads, queries, head_size), key_heads = self.query.shape, self.key.shape[1]
        padded_size = tiling.slices * tiling.slice_size
        copy_size = self.statistic.size * padded_size
        key_tiles = ceil_div(self.key.shape[2], tiling.tile_rows)
        to_fill = ceil_div(int(settings["groups_per_unit"]) * device.compute_units, batch * key_heads * tiling.slices)
        affordable = min(device.max_buffer, device.global_memory // 32) // (copy_size * itemsize)
        splits = ceil_div(key_tiles, max(key_tiles // to_fill, 1))
        splits = max(min(splits, _MOST_SPLITS, affordable), 1)
        scratch = {"means": self.statistic.size, "partials": splits * copy_size}
        means, main, adding = (Views(name, self, device, scratch) for name in ("means", "backward", "add_splits"))
        for views in (main, adding):
            views.kernel.size("splits", splits)
            views.kernel.size("padded_size", padded_size)
        rows, width = {"batch": batch, "position": queries, "head": heads}, adding.width("query_gradient")
        launches = (
            means.launch(rows),
            main.launch(
                {"split": splits, "batch": batch, "key_head": key_heads, "slice": tiling.slices},
                tiling.group_size,
                scoring=lambda first_query: products.comparing(tiling, "key", "first_key", "query", first_query),
                to_value=products.over_columns(tiling, "gradient", "first_query"),
                to_weights=products.comparing(tiling, "value", "first_key", "gradient", "first_query"),
                to_key=products.over_columns(tiling, "query", "first_query"),
                to_query=products.over_rows(tiling, "key", "first_key"),
                **products.context(tiling, main),
            ),
            adding.launch(
                rows | {"piece": head_size // width},
                item_count=self.query.size // width,
                width=width,
                tile_rows=tiling.tile_rows,
            ),
        )
        return Plan(launches, tuple(count * itemsize for count in scratch.values()))

    def variations(self) -> Sequence[Problem]:
        return [self.of(relative) for relative in self._forward().variations() if isinstance(relative, Attention)]

    def sample(self, generator: np.random.Generator) -> Sample:
        forward = self._forward()
        sample = forward.sample(generator)
        # With the true output, the gradient of a query that sees one key would cancel to nothing but rounding errors.
        output, gradient = (random_values(self.gradient.dtype, self.gradient.shape, generator) for _ in range(2))
        return replace(sample, inputs=[*sample.inputs, output, *forward.reference(sample)[1:3], gradient])

    def reference(self, sample: Sample) -> Sequence[Array]:
        query, key, value = self._widened(sample)
        output, peak, excess, gradient = (convert(values, dtypes.float64) for values in sample.inputs[-4:])
        weights = np.exp(self._scores(sample) - peak[..., None] - excess[..., None])
        factors = self._dropout_factors(sample)
        slopes = gradient @ value.swapaxes(2, 3) * factors - (gradient * output).sum(3, keepdims=True)
        slopes *= weights * sample.scalars[0]
        if self.slope is not None:
            slopes = np.where(weights == 0, 0, slopes * self._evaluated(self.slope, sample))
        shared = slopes.swapaxes(2, 3) @ query, (weights * factors).swapaxes(2, 3) @ gradient
        return [slopes @ key, *(each.reshape(*self.key.shape[:2], -1, *each.shape[2:]).sum(2) for each in shared)]

    @property
    def flops(self) -> int:
        return 2 * self.pairs * (3 * self.query.shape[3] + 2 * self.value.shape[3])

    def _forward(self) -> AttentionProblem:
        return AttentionProblem(*_shared_fields(self))  # type: ignore[arg-type]


def _shared_fields(problem: Attention) -> list[object]:
    return [getattr(problem, field.name) for field in fields(Attention)]
