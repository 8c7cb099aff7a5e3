"""The device's random state: a seed, and the number of draws made with it. Each operator call is one draw."""

import contextlib
import ctypes
import threading
import weakref
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from torch_bridge.compat import private
from torch_bridge.device import state
from torch_bridge.native.library import front

_OFFSET_BYTES = 8

# A kernel is handed a new Python wrapper of its generator, so the C++ object's address is what identifies one.
_by_address: "weakref.WeakValueDictionary[int, Generator]" = weakref.WeakValueDictionary()
_lock = threading.RLock()


class Generator(private.Generator):
    """What `torch.Generator("ocl")` gives on the Python front. The native one has the same state.

    Underneath it is a CPU generator, which holds the seed and serves operators that fall back to the CPU.
    """

    def __new__(cls, device: state.DeviceLike = None) -> "Generator":
        return super().__new__(cls)

    def __init__(self, device: state.DeviceLike = None) -> None:
        self._index = None if device is None else torch.device(device).index
        self._offset = 0
        _by_address[private.identity(self)] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return Generator, (self.device,), self.get_state()

    def __setstate__(self, saved: Any) -> None:
        self.set_state(saved.cpu())  # torch.load may have mapped it to a device

    @property
    def device(self) -> torch.device:  # type: ignore[override]
        return torch.device(state.DEVICE_TYPE, self._index)  # type: ignore[arg-type]  # None is accepted

    def manual_seed(self, seed: int) -> "Generator":
        with _lock:
            super().manual_seed(seed)
            self._offset = 0
        return self

    def seed(self) -> int:
        return self.manual_seed(super().seed()).initial_seed()

    def get_offset(self) -> int:
        return self._offset

    def set_offset(self, offset: int) -> "Generator":
        if not isinstance(offset, int) or not 0 <= offset < 2**64:
            raise RuntimeError(f"The offset of a generator is an integer in [0, 2**64), but got {offset!r}")
        with _lock:
            self._offset = offset
        return self

    def get_state(self) -> Tensor:
        with _lock:
            host, offset = super().get_state(), self._offset
        return torch.cat([host, host.new_tensor(list(offset.to_bytes(_OFFSET_BYTES, "little")))])

    def set_state(self, new_state: Tensor) -> "Generator":
        if not isinstance(new_state, Tensor) or new_state.dtype != torch.uint8:
            raise TypeError("RNG state must be a torch.ByteTensor")
        size = len(super().get_state()) + _OFFSET_BYTES
        if new_state.shape != (size,):
            raise RuntimeError(
                f"The random state of ocl is a tensor of {size} bytes, as get_rng_state gives it, "
                f"but got one of shape {list(new_state.shape)}"
            )
        host, offset = (part.clone() for part in new_state.cpu().split(size - _OFFSET_BYTES))
        with _lock:
            super().set_state(host)
            self._offset = int.from_bytes(bytes(offset.tolist()), "little")
        return self

    def clone_state(self) -> "Generator":
        return Generator(self.device).set_state(self.get_state())


default_generator: Any = None


def create_default() -> None:
    """Once the device is registered."""
    global default_generator
    default_generator = (private.Generator(state.DEVICE_TYPE) if front else Generator()).manual_seed(
        torch.initial_seed()
    )
    if front:
        front.set_default_generator(private.identity(default_generator))


def is_native(value: Any) -> bool:
    return type(value) is private.Generator and value.device.type == state.DEVICE_TYPE


@contextlib.contextmanager
def host_part(native: torch.Generator) -> Iterator[torch.Generator]:
    """The CPU generator within a native one."""
    saved = native.get_state()
    host = private.Generator().set_state(saved[:-_OFFSET_BYTES].clone())
    yield host
    native.set_state(torch.cat([host.get_state(), native.get_state()[-_OFFSET_BYTES:]]))


def next_draw(generator: torch.Generator | None = None) -> tuple[int, int]:
    """The seed and the offset for one draw, of any size. Advances `generator`, or else the default one."""
    if state.collectors and (collector := state.collector()):
        return collector.draw(generator)  # type: ignore[no-any-return]
    generator = default_generator if generator is None else generator
    if front and is_native(generator):
        front.draw(private.identity(generator), words := (ctypes.c_uint64 * 2)())
        return words[0], words[1]
    if (own := _by_address.get(private.identity(generator))) is None:
        offset = torch.empty((), dtype=torch.int64, device="cpu").random_(generator=generator)
        return generator.initial_seed(), int(offset)
    with _lock:
        taken = own.get_offset()
        own.set_offset((taken + 1) % 2**64)
        return own.initial_seed(), taken
