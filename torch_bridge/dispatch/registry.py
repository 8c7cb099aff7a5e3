"""Which function serves which overload."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import torch

from torch_bridge.compat import library, private
from torch_bridge.compat.library import AnyKernel, Kernel
from torch_bridge.compat.private import OpOverload
from torch_bridge.dispatch import forms
from torch_bridge.dispatch.lending import lending_generator
from torch_bridge.native.library import front

declared: dict[OpOverload, Kernel] = {}
_derived: dict[OpOverload, Kernel] = {}
# A derived form would get these right, but torch refuses an `out` that overlaps their inputs on every other device.
_REFUSE_OVERLAP = frozenset(("cat", "gather", "index_select", "masked_select", "take"))


def composite(*overloads: OpOverload, casts: bool = False) -> Callable[[AnyKernel], AnyKernel]:
    """Declares a function of real tensors as the kernel of `overloads`, and derives their other forms."""

    def decorate(function: AnyKernel) -> AnyKernel:
        for overload in overloads:
            declare(overload, function)
            for variant in variants(overload):
                names = out_names(variant)
                _derived[variant] = forms.with_out(function, names, casts) if names else forms.in_place(function, casts)
                if names and overload.overloadpacket.__name__ in _REFUSE_OVERLAP:
                    _derived[variant] = forms.with_separate_out(function, casts)
        return function

    return decorate


def declare(overload: OpOverload, function: Kernel) -> None:
    """Declares the kernel of exactly one overload."""
    if overload in declared:
        raise ValueError(f"{overload} already has a kernel, from {declared[overload].__module__}")
    declared[overload] = function


def declare_out(overload: OpOverload, function: Kernel, casts: bool = False) -> None:
    """Declares an out= overload that is not derived, given the function that makes its results."""
    declare(overload, forms.with_out(function, out_names(overload), casts))


def install() -> None:
    for overload, function in (_derived | declared).items():
        serve(overload, function)


def serve(overload: OpOverload, function: Kernel, keys: Sequence[str] = (library.DEVICE,)) -> None:
    """Registers a kernel. The native front stands before one that can teach it, and serves the calls that it knows."""
    teaching = getattr(function, "teaching", None) if front else None
    kernel = teaching(overload) if teaching else function
    if front and any(str(each.type) == "Optional[Generator]" for each in private.schema(overload).arguments):
        kernel = lending_generator(overload, kernel)
    for key in [library.BEHIND_NATIVE] if teaching else keys:
        library.register(overload, kernel, key)
    for key in keys if teaching else ():
        front.serve(library.name_of(overload).encode(), key == library.AUTOGRAD)


def serve_library(namespace: str, kernels: Mapping[str, Kernel]) -> None:
    """Registers kernels for operators that another library has defined. Each key is "name.overload(its, parameters)".

    An operator that is missing, or has other parameters, is left to the library, and named in an error at the end.
    """
    unknown = []
    for signature, function in kernels.items():
        name, _, parameters = signature.removesuffix(")").partition("(")
        packet, _, variant = name.partition(".")
        overload = getattr(getattr(getattr(torch.ops, namespace), packet, None), variant or "default", None)
        if overload and parameters == ", ".join(argument.name for argument in private.schema(overload).arguments):
            serve(overload, function)
        else:
            unknown.append(f"{namespace}::{name}")
    if unknown:
        raise LookupError(f"these operators are missing, or have other parameters: {', '.join(unknown)}")


def overloads_of(name: str) -> list[OpOverload]:
    """The overloads of an aten operator that reach a device. A kernel for any other would cut off its gradient."""
    packet = getattr(torch.ops.aten, name, None)
    found = [getattr(packet, overload) for overload in packet.overloads()] if packet else []
    return list(filter(private.reaches_devices, found))


def variants(functional: OpOverload) -> Iterator[OpOverload]:
    """The out= and in-place overloads with the same arguments, but for those that torch itself derives."""
    if private.schema(functional).is_mutable:
        return
    name, signature = functional.overloadpacket.__name__, _signature(functional)
    in_place = f"__i{name[2:]}" if name.startswith("__") else f"{name}_"
    for overload in (*overloads_of(name), *overloads_of(in_place)):
        is_left_to_torch = torch.Tag.generated in overload.tags or torch.Tag.inplace_view in overload.tags
        if private.schema(overload).is_mutable and not is_left_to_torch and _signature(overload) == signature:
            yield overload


def out_names(overload: OpOverload) -> list[str]:
    return [argument.name for argument in private.schema(overload).arguments if argument.is_out]


def _signature(overload: OpOverload) -> list[tuple[str, bool]]:
    return [(str(item.type), item.kwarg_only) for item in private.schema(overload).arguments if not item.is_out]
