"""Cuts launches that a device could not take whole into ranges of their work-groups.

A watchdog resets a GPU that one submission keeps busy, on Windows for two seconds. AMD counts work-items in 32 bits.
"""

import functools
import re
from dataclasses import replace

from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.layout import ceil_div
from clgen.ir.plan import Constant, Launch, Plan, Source
from clgen.kernels.builder import parameter_bytes, parameter_limit
from clgen.kernels.contract import Problem
from clgen.kernels.signature import Signature
from clgen.selection.cost import cost

MOST_ITEMS = 2**32 - 1
SLICE_MILLISECONDS = 250
_COST_PER_MILLISECOND = 1.25e6  # of a slow compute unit with untuned kernels: 20 GFLOP/s
_HEAVY_LAUNCHES = 4  # in a plan with more, the work is taken to be spread over them
_GROUPS_PER_UNIT = 4  # with fewer, a slice would take no less time
_POSITION = re.compile(r"\bget_(group_id|global_id|num_groups|global_size)\b(\(0\))?")
_IN_A_SLICE = {
    "group_id": "(get_group_id(0) + slice_start)",
    "global_id": "(get_global_id(0) + slice_start * get_local_size(0))",
    "num_groups": "((size_t)all_groups)",
    "global_size": "(all_groups * get_local_size(0))",
}


def sliced(plan: Plan, problem: Problem, device: DeviceInfo) -> Plan:
    milliseconds = 0
    if device.has_watchdog:
        share = min(_HEAVY_LAUNCHES / max(len(plan.launches), 1), 1)
        milliseconds = int(share * cost(problem) / (_COST_PER_MILLISECOND * device.compute_units))
    if not milliseconds and all(launch.groups[0] * launch.group_size <= MOST_ITEMS for launch in plan.launches):
        return plan
    return replace(plan, launches=tuple(it for launch in plan.launches for it in _slices(launch, milliseconds, device)))


def _slices(launch: Launch, milliseconds: int, device: DeviceInfo) -> list[Launch]:
    groups = launch.groups[0]
    in_time = ceil_div(groups, max(ceil_div(milliseconds, SLICE_MILLISECONDS), 1))
    step = min(max(in_time, _GROUPS_PER_UNIT * device.compute_units), MOST_ITEMS // launch.group_size)
    has_room = parameter_bytes(launch.arguments) + 8 <= parameter_limit(device)
    if step >= groups or not has_room or not (source := _taking_a_range(launch.source)):
        return [replace(launch, milliseconds=milliseconds)]
    return [
        Launch(
            source,
            (*launch.arguments, Constant(dtypes.uint32.pack(start)), Constant(dtypes.uint32.pack(groups))),
            (min(step, groups - start), *launch.groups[1:]),
            launch.group_size,
            milliseconds * step // groups,
        )
        for start in range(0, groups, step)
    ]


@functools.cache
def _taking_a_range(source: Source) -> Source | None:
    """None for a user's kernel that asks for its position in a function, or along another axis."""
    kernel = Signature.of(source.text)
    if not kernel or _POSITION.search(kernel.opening) or not all(axis for _, axis in _POSITION.findall(kernel.body)):
        return None
    body = _POSITION.sub(lambda found: _IN_A_SLICE[found[1]], kernel.body)
    parameters = [*map("".join, kernel.parameters), "const uint slice_start", "const uint all_groups"]
    return replace(source, text=kernel._replace(body=body).rewritten(parameters, ()))
