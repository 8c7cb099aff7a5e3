"""Running an operator that has no kernel on the CPU, and keeping count of it."""

import contextlib
import inspect
import threading
import time
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from clgen.config import config
from torch_bridge.compat import private
from torch_bridge.compat.private import OpOverload, tree_map_only
from torch_bridge.device import state
from torch_bridge.device.mirror import Mirror
from torch_bridge.device.tensors import tensors_in
from torch_bridge.dispatch.lending import only_generator_is_here, with_host_generator
from torch_bridge.dispatch.outputs import mixed_devices

# The arguments that CUDA, too, takes from the CPU. So does it any list of index tensors, and any 0-dim input.
_HOST_ARGUMENTS = {
    "aten::_ctc_loss": ("targets", "input_lengths", "target_lengths"),
    "aten::_ctc_loss_backward": ("targets", "input_lengths", "target_lengths"),
    "aten::_pack_padded_sequence": ("lengths",),
    "aten::bernoulli_": ("p",),
    **{f"aten::_foreach_{name}": ("scalars",) for name in ("addcdiv", "addcdiv_", "addcmul", "addcmul_")},
}
_INDEX_LIST = "List[Optional[Tensor]]"


class FallbackWarning(UserWarning):
    """An operator ran on the CPU."""


class Usage(NamedTuple):
    """How often an operator ran on the CPU, and for how long, copies and waiting for the device included."""

    calls: int
    seconds: float


_lock = threading.RLock()
_usage: dict[str, Usage] = {}
_warned: set[str] = set()


def fallbacks() -> dict[str, Usage]:
    """The operators that have run on the CPU, the costliest first."""
    with _lock:
        return dict(sorted(_usage.items(), key=lambda item: -item[1].seconds))


def reset_fallbacks() -> None:
    """Forgets the counts, and which operators have warned."""
    with _lock:
        _usage.clear()
        _warned.clear()


def run_on_cpu(op: OpOverload, /, *args: Any, **kwargs: Any) -> Any:
    """Does to device tensors what `op` does to CPU tensors, if `config.fallback` allows it."""
    name = str(op)
    if only_generator_is_here(args, kwargs):
        return with_host_generator(op, args, kwargs)
    _check_devices(op, args, kwargs)
    if op.is_view or not private.runs_on_cpu(op):
        raise NotImplementedError(f"{name} has no kernel for ocl, and the CPU cannot run it instead")
    with counted(name), private.without_autocast():  # the CPU's casting rules are not meant for device tensors
        return _run(op, args, kwargs)


@contextlib.contextmanager
def counted(name: str) -> Iterator[None]:
    """Around work on the CPU in the device's place. It warns or raises, as `config.fallback` says."""
    _announce(name)
    start = time.perf_counter()
    yield
    with _lock:
        calls, seconds = _usage.get(name, (0, 0.0))
        _usage[name] = Usage(calls + 1, seconds + time.perf_counter() - start)


def _run(op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    target = kwargs.get("device")
    stays_on_host = target is not None and torch.device(target).type != state.DEVICE_TYPE
    if target is not None and not stays_on_host:
        state.use(target)
        kwargs = {**kwargs, "device": torch.device("cpu")}
    # The 2 of `x % 2` arrives as a number in a Tensor's place. Only the operator's Scalar overload takes it back.
    has_number = any(
        isinstance(value, int | float | complex) and isinstance(argument.type, torch.TensorType)
        for argument, value in _bind(op, args, kwargs)
    )
    mirror = Mirror(tensor for tensor in tensors_in((args, kwargs)) if tensor.device.type == state.DEVICE_TYPE)
    args, kwargs = tree_map_only(torch.Tensor, mirror.on_host, (args, kwargs))
    result = with_host_generator(op.overloadpacket if has_number else op, args, kwargs)
    mirror.write_back()
    return result if stays_on_host else tree_map_only(torch.Tensor, mirror.on_device, result)


def _bind(op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[tuple[torch.Argument, Any]]:
    for position, argument in enumerate(private.schema(op).arguments):
        yield argument, args[position] if position < len(args) else kwargs.get(argument.name)


def _check_devices(op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    host_arguments = _HOST_ARGUMENTS.get(private.schema(op).name, ())
    for argument, value in _bind(op, args, kwargs):
        for tensor in tensors_in(value):
            if tensor.device.type == state.DEVICE_TYPE:
                continue
            is_written = argument.alias_info is not None and argument.alias_info.is_write
            is_scalar = tensor.dim() == 0 and not is_written
            if not (
                tensor.is_cpu and (is_scalar or argument.name in host_arguments or str(argument.type) == _INDEX_LIST)
            ):
                raise mixed_devices(state.torch_device(), tensor.device, f" (argument {argument.name} of {op})")


def _announce(name: str) -> None:
    if config.fallback == "error":
        raise NotImplementedError(
            f"{name} has no kernel for ocl with these arguments, and CLGEN_FALLBACK=error forbids running it on the CPU"
        )
    if config.fallback == "warn" and name not in _warned:
        message = (
            f"{name} has no kernel for ocl with these arguments, so it runs on the CPU, which is slow. "
            "torch.ocl.fallbacks() shows the cost; CLGEN_FALLBACK=allow hides this warning."
        )
        warnings.warn(message, FallbackWarning, stacklevel=_user_stack_level())
        _warned.add(name)


def _user_stack_level() -> int:
    """The `stacklevel`, for the caller, of the nearest line outside torch and this package."""
    frame, level = inspect.currentframe(), 0
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] in ("contextlib", "torch", "torch_bridge"):
        frame, level = frame.f_back, level + 1
    return level
