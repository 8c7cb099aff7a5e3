"""The tensors that a compiled segment returns: new ones, and views of those or of its inputs."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch._C._dynamo.guards import _reinterpret_tensor  # type: ignore[attr-defined]

from clgen.ir import dtypes
from clgen.ir.layout import ceil_div
from clgen.runtime.replay import Variable
from torch_bridge.compiler.collection import Located
from torch_bridge.compiler.steps import Buffer
from torch_bridge.device import tensors


def owner(output: Located) -> Located:
    """The tensor to allocate for an output's buffer: the output itself, if it spans the buffer."""
    like = output.like
    if not output.offset and tensors.span_bytes(like) == output.buffer.nbytes and not (like.is_conj() or like.is_neg()):
        return output
    length = ceil_div(output.buffer.nbytes, like.itemsize)
    return Located(output.buffer, 0, torch.empty(length, dtype=like.dtype, device="meta"))


def maker(located: Located) -> Callable[[], Tensor]:
    return tensors.factory(tuple(located.like.shape), located.like.stride(), located.like.dtype)


def picker(output: Any, owners: Mapping[Buffer, tuple[int, Located]]) -> Callable[[list[Any]], Any]:
    """What makes `output` from a run's slots, the last of which holds the variables.

    `owners` has the slot of each buffer, and the tensor that is in it.
    """
    if isinstance(output, list):
        parts = [picker(item, owners) for item in output]
        return lambda slots: [part(slots) for part in parts]
    if isinstance(output, Variable):
        return lambda slots: torch.tensor(dtypes.int64.convert(slots[-1][output.index]), device="cpu")
    if not isinstance(output, Located):
        return (lambda slots: output.clone()) if isinstance(output, Tensor) else lambda slots: output
    slot, base = owners[output.buffer]
    like, distance = output.like, output.offset - base.offset
    shape, strides, dtype = tuple(like.shape), like.stride(), like.dtype
    if like is base.like:
        return operator.itemgetter(slot)
    if dtype == base.like.dtype and not like.is_conj() and not like.is_neg():
        elements = distance // dtype.itemsize
        return lambda slots: _reinterpret_tensor(slots[slot], shape, strides, elements)
    bits = torch.empty(0, dtype=dtype, device="meta")
    tensors.copy_bits(bits, like)

    def retyped(slots: list[Any]) -> Tensor:
        whole = slots[slot]
        offset = (whole.storage_offset() * whole.itemsize + distance) // dtype.itemsize
        view = tensors.place(tensors.empty_strided((0,), (1,), dtype), whole.untyped_storage(), offset, shape, strides)
        return tensors.copy_bits(view, bits)

    return retyped
