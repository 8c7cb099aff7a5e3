"""Pointwise `_foreach_` operators: the operator for one tensor, with many tensors in each launch."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from torch_bridge.compat import private
from torch_bridge.compat.private import OpOverload
from torch_bridge.dispatch import Planner, aten, listwise, planned, registry
from torch_bridge.dispatch.calls import Planned
from torch_bridge.operators import copying, factories
from torch_bridge.operators.pointwise.kernels import KERNELS
from torch_bridge.operators.pointwise.table import ROWS

# torch's own loop runs these two as clamps, which take a number where `maximum` and `minimum` do not.
_ELEMENT_NAMES = {name: name for name in ROWS} | {"maximum": "clamp_min", "minimum": "clamp_max"}


def _types(overload: OpOverload) -> list[str]:
    return [str(argument.type) for argument in private.schema(overload).arguments]


def _element_overload(foreach: OpOverload, name: str) -> OpOverload | None:
    """The overload that takes one item of each list. It may have more arguments, which keep their defaults."""
    wanted = [
        "number" if _holds_numbers(argument) else str(argument.type).removeprefix("List[").removesuffix("]")
        for argument in private.schema(foreach).arguments
    ]
    candidates = [overload for overload in registry.overloads_of(name) if overload in KERNELS]
    for overload in sorted(candidates, key=lambda candidate: len(_types(candidate))):
        if not registry.out_names(overload) and _types(overload)[: len(wanted)] == wanted:
            return overload
    return None


def _holds_numbers(argument: torch.Argument) -> bool:
    return argument.name == "scalars" and str(argument.type) == "Tensor"


def _numbers_in(scalars: Tensor) -> list[Any]:
    if not scalars.is_cpu:
        raise RuntimeError(f"Expected scalars to be on CPU, got {scalars.device} instead.")
    if scalars.dim() != 1:
        raise RuntimeError(f"Expected packed scalar Tensor to be of dimension 1. Got {scalars.dim()} instead.")
    return scalars.tolist()


def _dispatched(element: OpOverload) -> Callable[..., Tensor]:
    """Leaves a row to torch, since one list may hold tensors of several devices."""
    parameters = private.schema(element).arguments

    def dispatched(*values: Any) -> Tensor:
        pairs = zip(parameters, values, strict=False)
        keywords = {parameter.name: value for parameter, value in pairs if parameter.kwarg_only}
        return element(*values[: len(values) - len(keywords)], **keywords)

    return dispatched


def _declare(foreach: OpOverload, element: OpOverload, single: Planned) -> None:
    unpacks = _holds_numbers(private.schema(foreach).arguments[-1])
    takes_lone_tensor = "Tensor" in _types(foreach) and not unpacks

    def columns(*arguments: Any, **keywords: Any) -> tuple[Any, ...]:
        if takes_lone_tensor and isinstance(lone := arguments[1], Tensor) and lone.dim():
            raise RuntimeError(
                f"scalar tensor expected to be 0 dim but it has {lone.dim()} dimensions and {lone.numel()} elements."
            )
        return *arguments, *keywords.values()

    changed = (lambda tensors, *arguments, **keywords: tensors) if private.schema(foreach).is_mutable else None
    run = listwise(single, changed, columns, _dispatched(element))
    registry.declare(foreach, (lambda *arguments: run(*arguments[:-1], _numbers_in(arguments[-1]))) if unpacks else run)


@planned(takes_float8=True)
def _copy(plan: Planner, target: Tensor, source: Tensor, non_blocking: bool = False) -> Tensor:
    return copying.copy_stored.planner(plan, target, source, conjugate=False, negate=False)


for _name, _element_name in _ELEMENT_NAMES.items():
    for _suffix in ("", "_"):
        for _foreach in registry.overloads_of(f"_foreach_{_name}{_suffix}"):
            if not registry.out_names(_foreach) and (_element := _element_overload(_foreach, _element_name + _suffix)):
                _declare(_foreach, _element, KERNELS[_element])
_declare(aten._foreach_zero_.default, aten.zero_.default, factories.zero)
_declare(aten._foreach_copy_.default, aten.copy_.default, _copy)
