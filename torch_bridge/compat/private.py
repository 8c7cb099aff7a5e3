"""torch's private names, under plain ones. No file outside this package spells one."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import _C, Tensor
from torch._C import Event, Generator, Stream  # as they are before any is replaced
from torch._C._dynamo.guards import TensorGuards, _reinterpret_tensor  # type: ignore[attr-defined]
from torch._ops import OperatorBase, OpOverload
from torch.autograd import forward_ad
from torch.utils._pytree import tree_leaves, tree_map_only

__all__ = ["Event", "Generator", "OpOverload", "OperatorBase", "Stream", "tree_leaves", "tree_map_only"]

_c: Any = _C

DEVICE_TYPE_CODE = _C._autograd.DeviceType.PrivateUse1.value

without_autocast = _C._DisableAutocast
without_torch_function = _C.DisableTorchFunction
below_autograd = _C._AutoDispatchBelowAutograd
record_function = _C._profiler._RecordFunctionFast

is_torch_function_enabled = _C._is_torch_function_enabled
is_torch_function_mode_enabled = _C._is_torch_function_mode_enabled
is_profiling = _c._autograd._profiler_enabled
is_transformed = _C._functorch.is_functorch_wrapped_tensor
is_overrideable_attention_enabled = _c._get_overrideable_sdp_enabled
is_deterministic = _C._get_deterministic_algorithms
fills_uninitialized_memory = _C._get_deterministic_fill_uninitialized_memory
float32_precision = _C._get_fp32_precision_getter

set_conj, set_neg = _C._set_conj, _C._set_neg
negated_view, is_view = Tensor._neg_view, Tensor._is_view
unchecked_view = _reinterpret_tensor  # takes the shape, the strides, and elements to add to the offset
storage_at: Callable[[int, torch.device, int], Any] = _C._construct_storage_from_data_pointer
new_storage, resize_storage = _c.StorageBase.__new__, _c.StorageBase.resize_

exclude_autocast = functools.partial(_C._dispatch_tls_set_dispatch_key_excluded, _c.DispatchKey.AutocastPrivateUse1)
has_kernel_for = _C._dispatch_has_kernel_for_dispatch_key
operators_with_kernel_for = _C._dispatch_get_registrations_for_dispatch_key


def schema(operator: OpOverload) -> torch.FunctionSchema:
    return operator._schema


def raw_call(operator: OpOverload) -> Callable[..., Any]:
    """The operator without its Python wrapper."""
    return operator._op


def call_composite(operator: OpOverload, *arguments: Any, **keywords: Any) -> Any:
    """Runs torch's own composition of the operator from others."""
    return operator._op_dk(_C.DispatchKey.CompositeImplicitAutograd, *arguments, **keywords)


def reaches_devices(operator: OpOverload) -> bool:
    """Whether the dispatcher knows the overload, and does not take it apart above autograd."""
    name = operator.name()
    return _C._dispatch_has_kernel(name) and (
        has_kernel_for(name, "CPU") or not has_kernel_for(name, "CompositeImplicitAutograd")
    )


def runs_on_cpu(operator: OpOverload) -> bool:
    return _C._dispatch_has_computed_kernel_for_dispatch_key(operator.name(), "CPU")


def identity(value: Any) -> int:
    """The address of the C++ object behind a storage or a generator, which may have several wrappers."""
    return int(value._cdata)


def version(tensor: Tensor) -> int:
    return tensor._version


def has_tangent(tensor: Tensor) -> bool:
    return forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None


def may_have_tangents() -> bool:
    return forward_ad._current_level >= 0


def call_decomposition(operator: OpOverload, *arguments: Any) -> Any:
    """Runs torch's Python form of the operator."""
    return torch._decomp.decomposition_table[operator](*arguments)


def is_intercepted(tensors: Sequence[Tensor]) -> bool:
    """Whether a dispatch mode, a transform or a subclass would see the operators that are called on these."""
    if _C._len_torch_dispatch_stack() or _C._are_functorch_transforms_active():
        return True
    return any(_C._dispatch_keys(tensor).raw_repr() & ~_ordinary_keys() for tensor in tensors)


@functools.cache
def _ordinary_keys() -> int:
    names = "PrivateUse1", "AutogradPrivateUse1", "AutocastPrivateUse1"
    keys = (getattr(_C.DispatchKey, name) for name in names)
    return functools.reduce(_C.DispatchKeySet.add, keys, _C.DispatchKeySet(_C.DispatchKey.ADInplaceOrView)).raw_repr()


def alike_test(tensors: Sequence[Tensor]) -> Callable[..., bool]:
    """Tells, in C++, whether as many other tensors have these types, devices, dtypes, shapes and strides."""
    return TensorGuards(*tensors, dynamic_dims_sizes=None, dynamic_dims_strides=None).check


def kernel_for_cpu(qualified_name: str, key: str = "CPU") -> Callable[..., Any]:
    """Called past the dispatcher, so that no mode sees it and the arguments may be on any device."""
    kernel: Any = torch.library.get_kernel(qualified_name, key)
    return functools.partial(kernel.call_boxed, _C.DispatchKeySet(_c._parse_dispatch_key(key)))


@functools.cache
def native_call(name: str) -> Callable[..., Any]:
    """One of the native front's functions that take or give tensors."""
    return kernel_for_cpu(f"clgen_native::{name}")


class OpaqueTensor(Tensor):
    """Has a dtype and nothing else. Whatever would take its sizes or its values into C++ raises TypeError."""

    __torch_function__ = _C._disabled_torch_function_impl  # type: ignore[assignment]

    @classmethod
    def with_dtype(cls, dtype: torch.dtype) -> Any:
        return Tensor._make_wrapper_subclass(
            cls, (), dtype=dtype, device=torch.device("meta"), dispatch_sizes_strides_policy="sizes"
        )

    @classmethod
    def __torch_dispatch__(cls, operator: Any, *arguments: Any, **keywords: Any) -> Any:  # type: ignore[override]
        raise TypeError(f"{operator} cannot look into a {cls.__name__}")
