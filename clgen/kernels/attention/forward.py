"""Attention: on matrix units, in portable tiles, or one query at a time where there are few."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from clgen.ir.device_info import DeviceInfo
from clgen.ir.layout import Array, ceil_div, next_power_of_two
from clgen.ir.plan import Plan
from clgen.kernels.attention import fragment_tiling, fragments, products, tiles
from clgen.kernels.attention.problem import Attention
from clgen.kernels.attention.spans import merge_spans, room_for_spans
from clgen.kernels.attention.views import Views
from clgen.kernels.contract import Sample
from clgen.kernels.matrix_units import uses_matrix_units
from clgen.kernels.space import Grid, Settings, Space, powers_of_two

_MOST_DECODED = 16  # queries; with more, reading the keys once for each costs more than a tile's padding
_USUALLY_DECODED = 4
_SPANS = (128, 256, 512, 1024)


@dataclass(frozen=True)
class AttentionProblem(Attention):
    """Writes the output, and the statistics from which the backward pass recovers the weights."""

    direction = "forward"

    def space(self, device: DeviceInfo) -> Space:
        tiled = [*tiles.grids(self, device), *fragment_tiling.grids(self, device)]
        if self.query.shape[2] > _MOST_DECODED:
            return Space(*tiled)
        return Space(Grid({"algorithm": ("decoding",), "group_size": _group_sizes(device), "span": _SPANS}), *tiled)

    def default(self, device: DeviceInfo) -> Settings:
        if settings := fragment_tiling.default(self, device):
            return settings
        if self.query.shape[2] > _USUALLY_DECODED:
            return tiles.default(self, device)
        # Few heads need short spans to fill the device. The span is compiled in, so the keys' number has no say.
        span = 256 if self.statistic.size < 2 * device.compute_units and not device.is_cpu else 1024
        return {"algorithm": "decoding", "group_size": _group_sizes(device)[0 if device.is_cpu else -1], "span": span}

    def plan(self, settings: Settings, device: DeviceInfo) -> Plan:
        if uses_matrix_units(settings):
            return fragments.forward(self, settings, device)
        if settings["algorithm"] == "decoding":
            return self._decoding(int(settings["group_size"]), int(settings["span"]), device)
        tiling, views = tiles.Tiling.of(self, settings), Views("forward", self, device, {})
        batch, heads, queries, _ = self.scores_shape
        order = {"batch": batch, "head": heads, "tile": ceil_div(queries, tiling.tile_rows), "slice": tiling.slices}
        if self.causal:  # otherwise the tiles of a head run together, while its keys are in the cache
            order = {"tile": order["tile"]} | order
        launch = views.launch(
            order,
            tiling.group_size,
            scoring=lambda first_key: products.comparing(tiling, "query", "first_query", "key", first_key),
            mixing=products.over_columns(tiling, "value", "first_key"),
            **products.context(tiling, views),
        )
        return Plan((launch,))

    def reference(self, sample: Sample) -> Sequence[Array]:
        scores = self._scores(sample)
        peak = scores.max(3, keepdims=True)
        peak[np.isneginf(peak)] = 0
        powers = np.exp(scores - peak)
        total = powers.sum(3, keepdims=True)
        is_blind = total == 0
        total[is_blind] = 1
        logsumexp = np.where(is_blind & bool(self.expressions), -np.inf, peak + np.log(total))
        output = (powers / total * self._dropout_factors(sample)) @ self._widened(sample)[2]
        return [output, *(statistic[..., 0] for statistic in (peak, np.log(total), logsumexp))]

    @property
    def flops(self) -> int:
        return 2 * self.pairs * (self.query.shape[3] + self.value.shape[3])

    def _decoding(self, group_size: int, span: int, device: DeviceInfo) -> Plan:
        batch, heads, queries, keys = self.scores_shape
        splits, value_size = ceil_div(min(keys, queries) if self.causal else keys, span), self.value.shape[3]
        scratch = room_for_spans(self, splits)
        views = Views("decoding", self, device, scratch)
        views.kernel.size("splits", splits)
        team = min(next_power_of_two(value_size // views.width("value")), group_size)
        order = {"batch": batch, "split": splits, "head": heads, "position": queries}
        launches = [views.launch(order, group_size, span=span, team=team, is_split=splits > 1)]
        if splits > 1:
            launches.append(merge_spans(self, device, scratch, splits))
        return Plan(tuple(launches), tuple(count * self.statistic.dtype.itemsize for count in scratch.values()))


def _group_sizes(device: DeviceInfo) -> tuple[int, ...]:
    return powers_of_two(16 if device.is_cpu else 64, min(device.max_group_size, 256))
