"""The device's random state: a seed, and the number of draws made with it. Each operator call is one draw."""

import threading
import weakref
from typing import Any

import torch
from torch import Tensor

from torch_bridge.device import state

_OFFSET_BYTES = 8

# A kernel is handed a new Python wrapper of its generator, so the C++ object's address is what identifies one.
_by_address: "weakref.WeakValueDictionary[int, Generator]" = weakref.WeakValueDictionary()
_lock = threading.Lock()


class Generator(torch._C.Generator):
    """What `torch.Generator("ocl")` gives.

    Underneath it is a CPU generator, which holds the seed and serves operators that fall back to the CPU.
    """

    def __new__(cls, device: state.DeviceLike = None) -> "Generator":
        return super().__new__(cls)

    def __init__(self, device: state.DeviceLike = None) -> None:
        self._index = None if device is None else torch.device(device).index
        self._offset = 0
        _by_address[self._cdata] = self  # type: ignore[attr-defined]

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


default_generator = Generator().manual_seed(torch.initial_seed())


def next_draw(generator: torch._C.Generator | None = None) -> tuple[int, int]:
    """The seed and the offset for one draw, of any size. Advances `generator`, or else the default one."""
    own = default_generator if generator is None else _by_address.get(generator._cdata)  # type: ignore[attr-defined]
    if own is None:
        assert generator is not None
        offset = torch.empty((), dtype=torch.int64, device="cpu").random_(generator=generator)
        return generator.initial_seed(), int(offset)
    with _lock:
        taken = own._offset
        own._offset = (taken + 1) % 2**64
        return own.initial_seed(), taken
