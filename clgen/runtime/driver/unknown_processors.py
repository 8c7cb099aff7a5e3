"""Lets the PoCL wheel build kernels on processors that are newer than its compiler, such as AMD's Zen 5.

Its LLVM 14 calls such a processor "generic", and its own front end then refuses that name in every build. PoCL 3.0
has no setting for the name and no later wheel exists, so the name is replaced in the driver's record of the device.
"""

import contextlib
import struct
from pathlib import Path
from typing import BinaryIO

import pyopencl as cl

_UNKNOWN = b"generic\0"
_TRIPLE = b"x86_64-unknown-linux-gnu\0"
_RECORD_BYTES = 2048
# PoCL picks its library of built-ins by these features, and kernels must pass vectors to it in the same registers.
# Each name fits in the place of the unknown one.
_NAMES = {"avx512vl": b"skx\0", "avx2": b"haswell\0", "sse2": b"x86-64\0"}


def name_processor(device: cl.Device) -> None:
    """Does nothing unless the record holds the target's triple with the unknown name right after it."""
    if "PoCL 3.0" not in device.platform.version or not device.type & cl.device_type.CPU:
        return
    # Through this file, a word that is no address is an error instead of a crash.
    with contextlib.suppress(OSError), open("/proc/self/mem", "r+b", buffering=0) as memory:
        features = Path("/proc/cpuinfo").read_text().split()
        name = next((name for feature, name in _NAMES.items() if feature in features), None)
        record = _read(memory, device.int_ptr, _RECORD_BYTES)
        for at in range(0, len(record) - 15, 8):
            triple, processor = struct.unpack_from("=QQ", record, at)
            if name and _holds(memory, triple, _TRIPLE) and _holds(memory, processor, _UNKNOWN):
                memory.seek(processor)
                memory.write(name)
                return


def _holds(memory: BinaryIO, address: int, text: bytes) -> bool:
    return _read(memory, address, len(text)) == text


def _read(memory: BinaryIO, address: int, count: int) -> bytes:
    try:
        memory.seek(address)
        return memory.read(count)
    except (OSError, OverflowError, ValueError):
        return b""
