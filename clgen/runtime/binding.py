"""Giving a launch a kernel object of its own, and that its arguments."""

import ctypes
import struct
from collections.abc import Callable, Sequence
from functools import partial

import pyopencl as cl

from clgen.errors import ProblemError
from clgen.ir.plan import Constant, Launch, Pointer, Scalar
from clgen.runtime.faults import FaultWord
from clgen.runtime.memory import OFFSET_MASK

_pack_offset = struct.Struct("=Q").pack
_UNBOUND = -1  # as an address; its offset is one that no buffer has


def _set_field(fields: bytearray, start: int, value: bytes) -> None:
    fields[start : start + len(value)] = value


class BoundKernel:
    """A kernel with its constant arguments set. It keeps the others too, so `bind` sets only those that differ."""

    def __init__(self, kernel: cl.Kernel, launch: Launch, faults: FaultWord, queue: cl.CommandQueue) -> None:
        self.kernel, self.launch = kernel, launch
        first, *others = launch.groups
        self.sizes = (first * launch.group_size, *others), (launch.group_size, *[1] * len(others))
        objects = (ctypes.c_void_p.from_param(each.int_ptr) for each in (queue, kernel))
        arrays = (ctypes.byref((ctypes.c_size_t * len(each))(*each)) for each in self.sizes)
        self.enqueue_arguments = *objects, len(launch.groups), None, *arrays, 0, None, None
        self.can_fault = False
        self._set_buffer = kernel.set_arg
        # Given bytes, `set_arg` first tries every other kind of argument, which takes a hundred times as long.
        self._set_bytes: Callable[[int, bytes], None] = kernel._set_arg_buf  # type: ignore[attr-defined]
        self._struct = bytearray(launch.struct_bytes)
        self._set_value = partial(_set_field, self._struct) if launch.struct_bytes else self._set_bytes
        self._pointers: list[tuple[int | None, int, int, int]] = []  # the places of buffer and offset, slot, item size
        self._scalars: list[tuple[int, int]] = []  # place, index
        self._bound: Sequence[int] = ()
        self._values: Sequence[bytes] = ()
        self._generation: int | None = None  # the pool's, when those addresses were bound
        self._bindings = 0
        try:
            for argument, buffer, place in launch.places():
                if isinstance(argument, Constant):
                    self._set_value(place, argument.value)
                elif isinstance(argument, Scalar):
                    self._scalars.append((place, argument.index))
                elif isinstance(argument, Pointer):
                    self._pointers.append((buffer, place, argument.slot, argument.itemsize))
                elif buffer is not None:
                    self.can_fault = True
                    self._set_buffer(buffer, faults.buffer)
                    self._set_value(place, faults.code(argument))
        except cl.Error as error:
            name = launch.source.kernel_name
            raise ProblemError(f"Parameter {place} of the kernel {name} does not take {argument}: {error}") from None

    def bind(
        self,
        buffers: Sequence[cl.Buffer],
        generation: int | None,
        addresses: Sequence[int],
        values: Sequence[bytes],
    ) -> None:
        """Without a `generation`, the addresses mean these buffers only now. Neither list may change afterwards.

        Raises KeyError with an address that is not aligned.
        """
        if addresses == self._bound and generation == self._generation is not None and values == self._values:
            return
        while True:
            is_known = generation is not None and generation == self._generation
            bound = self._bound if is_known else [_UNBOUND] * len(addresses)
            self._generation = None  # in case this call ends half-way
            self._bindings = binding = self._bindings + 1
            if addresses != bound:
                for buffer, place, slot, itemsize in self._pointers:
                    address, before = addresses[slot], bound[slot]
                    if address != before:
                        if buffer is not None:
                            self._set_buffer(buffer, buffers[slot])
                        if (address ^ before) & OFFSET_MASK:
                            offset, rest = divmod(address & OFFSET_MASK, itemsize)
                            if rest:
                                raise KeyError(address)
                            self._set_value(place, _pack_offset(offset))
            for place, index in self._scalars:
                if not is_known or values[index] != self._values[index]:
                    self._set_value(place, values[index])
            if self._struct:
                self._set_bytes(0, bytes(self._struct))
            if self._bindings == binding:
                self._bound, self._values, self._generation = addresses, values, generation
                return
            self._generation = None  # a signal handler or a finaliser has used the kernel meanwhile
