"""Registering Python functions as kernels of operators: aten's, and those that other libraries define."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch

from torch_bridge.compat import dynamo, private
from torch_bridge.compat.private import OpOverload

Kernel = Callable[..., Any]
AnyKernel = TypeVar("AnyKernel", bound=Kernel)

DEVICE, AUTOGRAD, AUTOCAST = "PrivateUse1", "AutogradPrivateUse1", "AutocastPrivateUse1"
COO, COMPRESSED = "SparsePrivateUse1", "SparseCsrPrivateUse1"
# Where a kernel waits whose place the native front has taken. No tensor has this key.
BEHIND_NATIVE = "PrivateUse3"

# Registrations last as long as these objects do.
_libraries: dict[str, torch.library.Library] = {}  # by namespace
_every_namespace = torch.library.Library("_", "IMPL")
_native = torch.library.Library("clgen_native", "IMPL")
_kernels: dict[str, dict[str, Kernel]] = {}  # by dispatch key, then by name
_keeping_autocast: set[Kernel] = set()
_unwrapped: set[Kernel] = set()


def register(operator: OpOverload | str, function: Kernel, key: str = DEVICE) -> None:
    """Makes `function` the kernel of an overload, which may be given by name: "add.Tensor", "relu"."""
    name = name_of(operator)
    namespace, _, within = name.rpartition("::")
    namespace, kernels = namespace or "aten", _kernels.setdefault(key, {})
    if name in kernels:
        raise RuntimeError(f"{namespace}::{within} already has a kernel for {key}: {kernels[name]!r}")
    if namespace not in _libraries:
        _libraries[namespace] = torch.library.Library(namespace, "IMPL")
    _libraries[namespace].impl(within, _as_kernel(function, key), key)
    kernels[name] = function


def register_fallback(function: Kernel, key: str = DEVICE) -> None:
    """Makes `function(operator, *args, **kwargs)` the kernel of every operator that has none."""
    _every_namespace.fallback(_as_kernel(function, key), key)


def register_host(function: Kernel) -> None:
    """Makes `function` what the native front calls."""
    _native.impl("host", _as_kernel(function, DEVICE), "CPU")


def keeps_autocast(function: AnyKernel) -> AnyKernel:
    """Marks a kernel in which autocast stays on, because it calls operators that should be cast."""
    _keeping_autocast.add(function)
    return function


def needs_no_shield(function: AnyKernel) -> AnyKernel:
    """Marks a kernel that runs no Python, or that shields itself where it must. That saves a microsecond a call."""
    _unwrapped.add(function)
    return function


def _as_kernel(function: Kernel, key: str) -> Kernel:
    dynamo.hide(function)
    return (
        function
        if key not in (DEVICE, BEHIND_NATIVE, COO, COMPRESSED) or function in _unwrapped
        else shielded(function)
    )


def shielded(function: Kernel) -> Kernel:
    """Keeps the caller's context from the torch operations inside a device kernel, as it is kept from one in C++.

    A subclass's `__torch_function__` would see them, and may refuse or change them. Autocast would change their
    precision, and with it the result's dtype.
    """
    hides_autocast = function not in _keeping_autocast
    no_overrides, is_autocasting = torch._C.DisableTorchFunction, torch._C._is_any_autocast_enabled

    def kernel(*arguments: Any, **keywords: Any) -> Any:
        with no_overrides():
            if hides_autocast and is_autocasting():
                with torch._C._DisableAutocast():
                    return function(*arguments, **keywords)
            return function(*arguments, **keywords)

    dynamo.hide(kernel)
    return kernel


def implemented() -> frozenset[str]:
    """The names of aten's overloads that have a kernel for the device."""
    return frozenset(name for key in (DEVICE, BEHIND_NATIVE) for name in _kernels.get(key, ()) if "::" not in name)


def has_kernel(operator: OpOverload | str) -> bool:
    """Whether the device's kernel for an overload of any namespace is one of ours."""
    return any(name_of(operator) in _kernels.get(key, ()) for key in (DEVICE, BEHIND_NATIVE))


def reaches_kernels(kind: type) -> bool:
    """Whether this is a class of tensors with no `__torch_dispatch__` of its own."""
    return issubclass(kind, torch.Tensor) and kind.__torch_dispatch__ is torch.Tensor.__torch_dispatch__


def cpu_kernel(operator: OpOverload | str, key: str = "CPU") -> Kernel:
    """ATen's own CPU kernel, to call on device tensors. Safe only if it never touches their memory itself."""
    return needs_no_shield(private.kernel_for_cpu(f"aten::{name_of(operator)}", key))


def name_of(operator: OpOverload | str) -> str:
    """With its namespace, unless that is aten."""
    name = operator if isinstance(operator, str) else operator.name()
    return name.removeprefix("aten::").removesuffix(".default")
