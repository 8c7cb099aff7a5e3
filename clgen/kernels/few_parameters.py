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
from clgen.ir.plan import Launch, Place, Plan, Pointer, Source
from clgen.kernels.builder import parameter_limit
from clgen.kernels.signature import Signature

Homes = Sequence[Hashable]  # equal for operands that lie in one buffer; the last is that of all scratch memory


def with_few_parameters(plan: Plan, homes: Homes, device: DeviceInfo) -> Plan:
    return replace(plan, launches=tuple(_packed(launch, homes, device) for launch in plan.launches)) if homes else plan


def _packed(launch: Launch, homes: Homes, device: DeviceInfo) -> Launch:
    if not (signature := Signature.of(launch.source.text)):
        return launch
    # A pointer that is a constant is null, as in a batch of tensors that is not full. It needs no parameter.
    places = [place for place in launch.places() if "*" not in signature.parameters[place.value][0]]
    owners = _owners(places, homes, signature)
    # The widest come first, so that only the end needs padding.
    fields = sorted(places, key=lambda place: -place.argument.value_bytes)
    *starts, end = itertools.accumulate((place.argument.value_bytes for place in fields), initial=0)
    size, buffers = round_up(end, fields[0].argument.value_bytes), sum(it.argument.has_buffer for it in places)
    if size + 8 * (buffers - len(owners)) > parameter_limit(device):
        return launch
    start_of = dict(zip((place.value for place in fields), starts, strict=True))
    kept = tuple(place.buffer for place in places if place.buffer is not None and place.buffer not in owners)
    return replace(
        launch,
        source=_derived(launch.source, kept, tuple(owners.items()), tuple(start_of)),
        arguments=tuple(
            replace(argument, has_buffer=False) if isinstance(argument, Pointer) and buffer in owners else argument
            for argument, buffer, _ in places
        ),
        fields=tuple(start_of[place.value] for place in places),
        struct_bytes=size,
    )


def _owners(places: Sequence[Place], homes: Homes, signature: Signature) -> dict[int, int]:
    """For each parameter whose buffer another one has too, the one that stays."""
    fellows: dict[Hashable, list[int]] = {}
    for argument, buffer, _ in places:
        if isinstance(argument, Pointer) and buffer is not None:
            fellows.setdefault(homes[min(argument.slot, len(homes) - 1)], []).append(buffer)
    owners: dict[int, int] = {}
    for buffers in fellows.values():
        # The driver must see that the buffer is written.
        owner, *others = sorted(buffers, key=lambda each: "const" in signature.parameters[each][0].split())
        owners |= dict.fromkeys(others, owner)
    return owners


@functools.lru_cache(maxsize=1024)
def _derived(
    source: Source, kept: tuple[int, ...], owners: tuple[tuple[int, int], ...], fields: tuple[int, ...]
) -> Source:
    """The parameters that are not `kept` become variables, which start as their field, their owner, or null."""
    signature = Signature.of(source.text)
    assert signature
    declared = signature.parameters
    values = {at: f"clgen_values.{declared[at][1]}" for at in fields}
    values |= {at: f"(__global void *){declared[owner][1]}" for at, owner in owners}
    members = "".join(f"  {''.join(declared[at]).removeprefix('const ')};\n" for at in fields)
    return replace(
        source,
        text=signature.with_definition(f"typedef struct {{\n{members}}} clgen_values_t;\n").rewritten(
            ["const clgen_values_t clgen_values", *("".join(declared[at]) for at in kept)],
            (f"{kind}{name} = {values.get(at, 0)};" for at, (kind, name) in enumerate(declared) if at not in kept),
        ),
    )
