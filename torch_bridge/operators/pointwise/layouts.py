"""Output strides of the operators that do not leave them to TensorIterator's usual order."""

from collections.abc import Sequence

from torch import Tensor

from clgen.ir.layout import Shape, dense_strides
from torch_bridge.dispatch import elementwise_strides, strides_like


def contiguous(shape: Shape, inputs: Sequence[Tensor]) -> Shape:
    return dense_strides(shape)


def like_first(shape: Shape, inputs: Sequence[Tensor]) -> Shape:
    return strides_like(inputs[0])


def last_first(shape: Shape, inputs: Sequence[Tensor]) -> Shape:
    return elementwise_strides(shape, inputs[::-1])
