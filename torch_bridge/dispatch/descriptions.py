"""What decides a plan for a list of tensors. An optimizer passes the same long lists to every call of every step."""

from collections.abc import Callable, Hashable, Sequence
from operator import attrgetter
from typing import Any

from torch import Tensor
from torch._C._dynamo.guards import TensorGuards

from torch_bridge.dispatch.launching import remember

_FACTS = attrgetter("dtype", "shape", "is_cpu", "is_meta")
_LOOKALIKES = 6  # torch's test also tells apart what no plan depends on, such as parameters from their gradients

_tokens: dict[Hashable, object] = {}  # by description
_recent: dict[Hashable, list[tuple[Callable[..., bool], object]]] = {}  # tests and their tokens, the newest first


def describe(tensors: Sequence[Tensor]) -> tuple[Any, ...]:
    """Kernels for lists do not depend on alignment."""
    return tuple(map(_FACTS, tensors)), tuple(map(Tensor.stride, tensors))


def alike_test(tensors: Sequence[Tensor]) -> Callable[..., bool]:
    """Tells, in C++, whether as many other tensors have these types, devices, dtypes, shapes and strides."""
    return TensorGuards(*tensors, dynamic_dims_sizes=None, dynamic_dims_strides=None).check


def token_of(tensors: Sequence[Tensor]) -> object:
    """Stands for the description. Finding, hashing and comparing it take no step of Python for each tensor."""
    outline = len(tensors), tensors[0].shape, tensors[-1].shape
    lookalikes = _recent.get(outline, [])
    for are_alike, token in lookalikes:
        if are_alike(*tensors):
            return token
    description = describe(tensors)
    if (token := _tokens.get(description)) is None:
        remember(_tokens, description, token := object())
    remember(_recent, outline, [(alike_test(tensors), token), *lookalikes[: _LOOKALIKES - 1]])
    return token
