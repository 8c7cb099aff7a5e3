"""The driver's record of a device is imitated in this process's own memory."""

import ctypes
from types import SimpleNamespace

import pyopencl as cl
import pytest

from clgen.runtime.driver.unknown_processors import name_processor

TRIPLE = b"x86_64-unknown-linux-gnu"


@pytest.mark.parametrize(
    ("version", "triple", "name", "is_renamed"),
    [
        ("OpenCL 3.0 PoCL 3.0-rc2", TRIPLE, b"generic", True),
        ("OpenCL 3.0 PoCL 3.0-rc2", TRIPLE, b"znver3", False),
        ("OpenCL 3.0 PoCL 3.0-rc2", b"aarch64-unknown-linux-gnu", b"generic", False),
        ("OpenCL 3.0 PoCL 7.1", TRIPLE, b"generic", False),
    ],
)
def test_only_the_unknown_name_is_replaced(version, triple, name, is_renamed):
    texts = [ctypes.create_string_buffer(each + b"\0guard") for each in (triple, name)]
    words = [0, 1, 2**64 - 1, 2**47, *map(ctypes.addressof, texts)]
    record = (ctypes.c_uint64 * 256)(*words)
    platform = SimpleNamespace(version=version)
    name_processor(SimpleNamespace(platform=platform, type=cl.device_type.CPU, int_ptr=ctypes.addressof(record)))
    assert texts[1].value in ((b"skx", b"haswell", b"x86-64") if is_renamed else (name,))
    assert texts[0].value == triple and texts[1].raw.endswith(b"guard\0") and record[: len(words)] == words
