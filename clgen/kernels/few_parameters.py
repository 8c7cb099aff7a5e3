"""Gives a kernel each buffer once, however many of its operands lie there, and all its other arguments as one struct.

A driver spends time on every parameter of every launch. On NVIDIA's, a dozen buffers or sixty numbers cost as much as
the launch itself, and a struct no more than one number.
"""

import functools
import itertools
from collections.abc import Hashable, Sequence
from dataclasses import replace

from clgen.ir.device_info import DeviceInfo
from clgen.ir.layout import round_up
from clgen.ir.plan import Launch, Plan, Pointer, Source
from clgen.kernels.builder import parameter_bytes, parameter_limit
from clgen.kernels.signature import Signature

Homes = Sequence[Hashable]  # equal for operands that lie in one buffer; the last is that of all scratch memory


def with_few_parameters(plan: Plan, homes: Homes, device: DeviceInfo) -> Plan:
    return replace(plan, launches=tuple(_packed(launch, homes, device) for launch in plan.launches)) if homes else plan


def _packed(launch: Launch, homes: Homes, device: DeviceInfo) -> Launch:
    if not (signature := Signature.of(launch.source.text)):
        return launch
    places, declared = list(launch.places()), signature.parameters
    # The widest come first, so that only the end needs padding.
    fields = sorted(places, key=lambda place: -place.argument.value_bytes)
    *starts, end = itertools.accumulate((place.argument.value_bytes for place in fields), initial=0)
    size = round_up(end, fields[0].argument.value_bytes)
    has_null_pointer = any("*" in declared[place.value][0] for place in places)
    if has_null_pointer or parameter_bytes(launch.arguments) + size - end > parameter_limit(device):
        return launch
    arguments, owners = list(launch.arguments), []
    fellows: dict[Hashable, list[tuple[int, int, Pointer]]] = {}
    for at, (argument, buffer, _) in enumerate(places):
        if isinstance(argument, Pointer) and buffer is not None:
            fellows.setdefault(homes[min(argument.slot, len(homes) - 1)], []).append((buffer, at, argument))
    for pointers in fellows.values():
        # The driver must see that the buffer is written.
        (owner, _, _), *others = sorted(pointers, key=lambda each: "const" in declared[each[0]][0].split())
        for buffer, at, pointer in others:
            arguments[at] = replace(pointer, has_buffer=False)
            owners.append((buffer, owner))
    start_of = dict(zip((place.value for place in fields), starts, strict=True))
    return replace(
        launch,
        source=_derived(launch.source, tuple(owners), tuple(start_of)),
        arguments=tuple(arguments),
        fields=tuple(start_of[place.value] for place in places),
        struct_bytes=size,
    )


@functools.lru_cache(maxsize=1024)
def _derived(source: Source, owners: tuple[tuple[int, int], ...], fields: tuple[int, ...]) -> Source:
    """These parameters become variables: a pointer in `owners` starts as a copy of its owner, the others of a field."""
    signature = Signature.of(source.text)
    assert signature
    declared, gone = signature.parameters, {*dict(owners), *fields}
    members = "".join(f"  {''.join(declared[at]).removeprefix('const ')};\n" for at in fields)
    kept = [kind + name for at, (kind, name) in enumerate(declared) if at not in gone]
    copies = [f"{''.join(declared[at])} = clgen_values.{declared[at][1]};" for at in fields]
    copies += (f"{''.join(declared[at])} = (__global void *){declared[owner][1]};" for at, owner in owners)
    with_struct = signature.with_definition(f"typedef struct {{\n{members}}} clgen_values_t;\n")
    return replace(source, text=with_struct.rewritten(["const clgen_values_t clgen_values", *kept], copies))
