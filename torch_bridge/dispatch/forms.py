"""The out= and in-place kernels that follow from a functional one."""

from typing import Any

from torch import Tensor

from torch_bridge.compat.library import Kernel
from torch_bridge.device.tensors import tensors_in
from torch_bridge.dispatch.outputs import check_apart, check_in_place_shape, check_no_repeats, deliver, resize_output


def with_out(function: Kernel, names: list[str], casts: bool) -> Kernel:
    def kernel(*arguments: Any, **keywords: Any) -> Any:
        outs = [keywords.pop(name) for name in names]
        results = function(*arguments, **keywords)
        if len(outs) == 1:
            return deliver(results, outs[0], casts)
        pairs = zip(results, outs, strict=True)
        return tuple(out if result is None else deliver(result, out, casts) for result, out in pairs)

    return kernel


def with_separate_out(function: Kernel, casts: bool) -> Kernel:
    def kernel(*arguments: Any, out: Tensor, **keywords: Any) -> Tensor:
        check_no_repeats(out)
        result = function(*arguments, **keywords)
        resize_output(out, result.shape, result.stride())
        for other in tensors_in(arguments):
            check_apart(out, other)
        return deliver(result, out, casts)

    return kernel


def in_place(function: Kernel, casts: bool) -> Kernel:
    def kernel(target: Tensor, *arguments: Any, **keywords: Any) -> Tensor:
        result = function(target, *arguments, **keywords)
        check_in_place_shape(target.shape, result.shape)
        return deliver(result, target, casts)

    return kernel
