"""Gives a kernel each buffer once, however many of its operands lie there.

A driver keeps track of every buffer among a launch's arguments. On NVIDIA's, a dozen cost as much as the launch.
"""

import functools
from collections.abc import Hashable, Sequence
from dataclasses import replace

from clgen.ir.plan import Launch, Plan, Pointer, Source
from clgen.kernels.signature import Signature

Homes = Sequence[Hashable]  # equal for operands that lie in one buffer; the last is that of all scratch memory


def sharing_buffers(plan: Plan, homes: Homes) -> Plan:
    return replace(plan, launches=tuple(_sharing(launch, homes) for launch in plan.launches)) if homes else plan


def _sharing(launch: Launch, homes: Homes) -> Launch:
    if not (signature := Signature.of(launch.source.text)):
        return launch
    arguments, parameter = list(launch.arguments), 0
    fellows: dict[Hashable, list[tuple[int, int, Pointer]]] = {}
    for at, argument in enumerate(arguments):
        if isinstance(argument, Pointer):
            fellows.setdefault(homes[min(argument.slot, len(homes) - 1)], []).append((parameter, at, argument))
        parameter += argument.parameters
    owners = []
    for pointers in fellows.values():
        # The driver must see that the buffer is written.
        (owner, _, _), *others = sorted(pointers, key=lambda each: "const" in signature.parameters[each[0]][0].split())
        for parameter, at, pointer in others:
            arguments[at] = replace(pointer, has_buffer=False)
            owners.append((parameter, owner))
    return replace(launch, source=_derived(launch.source, tuple(owners)), arguments=tuple(arguments))


@functools.lru_cache(maxsize=1024)
def _derived(source: Source, owners: tuple[tuple[int, int], ...]) -> Source:
    """Each pointer in `owners` is no longer a parameter, but starts as a copy of its owner."""
    if not owners or not (signature := Signature.of(source.text)):
        return source
    declared = signature.parameters
    kept = [kind + name for at, (kind, name) in enumerate(declared) if at not in dict(owners)]
    copies = [f"{''.join(declared[at])} = (__global void *){declared[owner][1]};" for at, owner in owners]
    return replace(source, text=signature.rewritten(kept, copies))
