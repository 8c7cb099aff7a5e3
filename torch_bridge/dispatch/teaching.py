"""What the native front must be told of an overload's call, beside its command list."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from torch_bridge.compat import private
from torch_bridge.compat.private import OpOverload
from torch_bridge.dispatch.scalars import bounds_of
from torch_bridge.dispatch.signature import Name, RunTime, as_word, places_of_numbers
from torch_bridge.native.encoding import Origin


def origins_of(
    overload: OpOverload, items: Sequence[tuple[Name, Any]], run_time: RunTime, numbers: Sequence[Any]
) -> list[Origin]:
    origins = []
    for (name, item), number in zip(places_of_numbers(items, run_time), numbers, strict=False):
        position, default = _parameters(overload)[name]
        bounds = (-math.inf, math.inf) if run_time.get(name) is as_word else bounds_of(number)
        if bounds and default is not None and bounds[0] <= default <= bounds[1]:
            # torch leaves out an argument that has its default, and the plan for such a call is another.
            toward = math.nextafter(default, number)
            bounds = None if number == default else (bounds[0], toward) if number < default else (toward, bounds[1])
        origins.append(Origin(position, item, bounds))
    return origins


@functools.cache
def _parameters(overload: OpOverload) -> dict[Name, tuple[int, Any]]:
    """The position of each, and its default if that is a number."""
    found: dict[Name, tuple[int, Any]] = {}
    for at, parameter in enumerate(private.schema(overload).arguments):
        default = parameter.default_value
        found[at] = found[parameter.name] = at, default if type(default) in (int, float) else None
    return found


@functools.cache
def returns_of(overload: OpOverload) -> tuple[str, ...]:
    return tuple(str(each.type) for each in private.schema(overload).returns)
