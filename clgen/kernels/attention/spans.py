"""A forward pass whose keys are split into spans, each with groups of its own."""

from collections.abc import Mapping

from clgen.ir.device_info import DeviceInfo
from clgen.ir.plan import Launch
from clgen.kernels.attention.problem import Attention
from clgen.kernels.attention.views import Views


def room_for_spans(problem: Attention, splits: int) -> dict[str, int]:
    """For each query and span: the sums of the values, the largest score, and the total of the powers."""
    return {"partials": problem.statistic.size * splits * (problem.value.shape[3] + 2)} if splits > 1 else {}


def merge_spans(problem: Attention, device: DeviceInfo, scratch: Mapping[str, int], splits: int) -> Launch:
    """Joins the `partials` that the splits of the keys have left."""
    views, (batch, heads, queries, value_size) = Views("merge_spans", problem, device, scratch), problem.output.shape
    views.kernel.size("splits", splits)
    return views.launch({"batch": batch, "head": heads, "position": queries, "feature": value_size})
