"""Plans as parts of a larger one: one after another, or side by side in one launch."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.plan import Argument, Constant, Launch, Plan, Pointer, Scalar, Source
from clgen.kernels.builder import PARAMETER_BYTES, parameter_bytes
from clgen.kernels.signature import Signature

_SPARE_BYTES = 16  # of parameters, for each launch: the number of its first group, and padding


def moved(plan: Plan, slots: Sequence[int], first_scalar: int = 0) -> tuple[Launch, ...]:
    """Its launches with each slot, those of scratch buffers included, replaced by the one that `slots` gives."""

    def argument(old: Argument) -> Argument:
        if isinstance(old, Scalar):
            return replace(old, index=old.index + first_scalar)
        return replace(old, slot=slots[old.slot]) if isinstance(old, Pointer) else old

    return tuple(replace(launch, arguments=tuple(map(argument, launch.arguments))) for launch in plan.launches)


def side_by_side(launches: Sequence[Launch], device: DeviceInfo) -> tuple[Launch, ...]:
    """Independent launches, of which those that run one kernel become one. A work-group picks its own arguments."""
    kinds: dict[tuple[Source, int], list[Launch]] = {}
    for launch in launches:
        kinds.setdefault((launch.source, launch.group_size), []).append(launch)
    joined: list[Launch] = []
    for alike in kinds.values():
        most = max(
            min(device.parameter_bytes, PARAMETER_BYTES) // (parameter_bytes(alike[0].arguments) + _SPARE_BYTES), 1
        )
        joined += (_as_one(alike[first : first + most]) for first in range(0, len(alike), most))
    return tuple(joined)


def _as_one(launches: Sequence[Launch]) -> Launch:
    if len(launches) == 1:
        return launches[0]
    kernel = Signature.of(launches[0].source.text)
    assert kernel, "a template has one kernel"
    declared, body = kernel.parameters, kernel.body
    parts = range(len(launches))
    *firsts, total = itertools.accumulate(launch.groups[0] for launch in launches)

    def picked(values: Sequence[str]) -> str:
        return (
            "".join(f"clgen_group < first_group{at + 1} ? {each} : " for at, each in enumerate(values[:-1]))
            + values[-1]
        )

    # Each argument stands beside its fellows, so that the widest still come first and need no padding.
    signature, arguments, names = [], list[Argument](), iter(declared)
    for fellows in zip(*(launch.arguments for launch in launches), strict=True):
        own = list(itertools.islice(names, 1 + fellows[0].has_buffer))
        signature += [f"{kind}{name}_part{part}" for part in parts for kind, name in own]
        arguments += fellows
    signature += (f"const uint first_group{part}" for part in parts[1:])
    lines = [
        "const uint clgen_group = get_group_id(0);",
        f"const uint own_group = clgen_group - ({picked(['0', *(f'first_group{part}' for part in parts[1:])])});",
        *(f"{kind}{name} = {picked([f'{name}_part{part}' for part in parts])};" for kind, name in declared),
    ]
    assert "get_global_id" not in body and "get_num_groups" not in body, "these would count all the parts"
    text = kernel._replace(body=body.replace("get_group_id(0)", "own_group")).rewritten(signature, lines)
    arguments += (Constant(dtypes.uint32.pack(int(first))) for first in firsts)
    return Launch(replace(launches[0].source, text=text), tuple(arguments), (total,), launches[0].group_size)
