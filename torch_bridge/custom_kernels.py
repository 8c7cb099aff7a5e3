"""Lets a `clgen.Kernel` take `ocl` tensors, and makes `torch.library` operators of such kernels."""

from collections.abc import Sequence
from typing import Any

import torch

from clgen.custom import Kernel
from clgen.custom.arrays import KINDS, ArrayKind, Launch, Results
from clgen.errors import ProblemError, UnsupportedError
from clgen.ir.dtypes import DType
from clgen.ir.layout import ALIGNMENT, dense_strides
from clgen.runtime import Device
from torch_bridge.device import state, tensors

_SCHEMA_TYPES = {"bool": "bool", "signed": "int", "unsigned": "int", "float": "float", "complex": "complex"}


class _Tensors(ArrayKind):
    name = "tensor"

    def includes(self, value: object) -> bool:
        return isinstance(value, torch.Tensor)

    def dtype(self, array: Any) -> DType:
        if array.device.type != state.DEVICE_TYPE:
            raise ProblemError(f'is on {array.device}; move it with .to("{state.DEVICE_TYPE}")')
        if array.requires_grad and torch.is_grad_enabled():
            raise ProblemError(
                "requires a gradient, which a bare kernel would lose. "
                "Use torch.ocl.custom_op with register_autograd, or .detach()"
            )
        try:
            return tensors.dtype_of(array.dtype)
        except UnsupportedError:
            raise ProblemError(f"is {array.dtype}, which kernels cannot compute with") from None

    def device(self, arrays: Sequence[Any], preferred: int) -> Device:
        return state.device()

    def run(self, device: Device, launch: Launch, arrays: Sequence[Any], results: Results) -> list[Any]:
        inputs = list(map(_dense, arrays))
        outputs = [
            tensors.empty_strided(shape, dense_strides(shape), getattr(torch, dtype.name)) for dtype, shape in results
        ]
        launch([tensor.data_ptr() for tensor in (*inputs, *outputs)])
        return outputs


def _dense(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.is_contiguous() and not (tensor.data_ptr() % ALIGNMENT or tensor.is_conj() or tensor.is_neg()):
        return tensor
    return tensors.empty_strided(tensor.shape, dense_strides(tensor.shape), tensor.dtype).copy_(tensor)


def custom_op(name: str, kernel: Kernel) -> torch.library.CustomOpDef:
    """Registers the kernel as the operator "namespace::name", with the schema and shapes of its signature.

    The result is what `torch.library.custom_op` gives: call it, compile it, and give it a gradient with
    `register_autograd` or a CPU kernel with `register_kernel`.
    """
    if not isinstance(kernel, Kernel):
        raise TypeError(f"custom_op needs a clgen.Kernel, not {type(kernel).__name__}")
    if not isinstance(name, str) or [part.isidentifier() for part in name.split("::")] != [True, True]:
        raise ProblemError(f'An operator\'s name looks like "my_library::my_operator", not {name!r}')
    signature = kernel._signature

    def schema_type(parameter: Any) -> str:
        if parameter.dimensions is not None:
            return "Tensor"
        return "Scalar" if parameter.type in signature.type_names else _SCHEMA_TYPES[parameter.dtype({}).kind]

    def run(*arguments: Any) -> Any:
        return kernel(*arguments)

    def fake(*arguments: Any) -> Any:
        inputs = [value for value in arguments if isinstance(value, torch.Tensor)]
        types = signature.match_types([tensors.dtype_of(tensor.dtype) for tensor in inputs])
        extents = signature.match_shapes([tensor.shape for tensor in inputs])
        outputs = tuple(
            inputs[0].new_empty(output.shape(extents), dtype=getattr(torch, output.dtype(types).name))
            for output in signature.outputs
        )
        return outputs[0] if len(outputs) == 1 else outputs

    parameters = ", ".join(f"{schema_type(each)} {each.name}" for each in signature.parameters)
    returns = "Tensor" if len(signature.outputs) == 1 else f"({', '.join(['Tensor'] * len(signature.outputs))})"
    operator = torch.library.custom_op(name, run, mutates_args=(), schema=f"({parameters}) -> {returns}")
    operator.register_fake(fake)
    return operator


KINDS.append(_Tensors())
