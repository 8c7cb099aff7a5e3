"""Hopper's own instructions from OpenCL C.

NVIDIA's OpenCL compiler targets only sm_90, and allows an array 48 KiB of local memory. But its binary is PTX text,
which it loads again after an edit. So a kernel hides an instruction behind `//sm_90a `, and names a small array
`clgen_enlarged_to_<bytes>`.
"""

import re

_HIDDEN = "//sm_90a "
_ENLARGED = re.compile(r"(\.shared [^\n]*clgen_enlarged_to_(\d+)\w*)\[\d+\]")


def is_unfinished(source_text: str) -> bool:
    return _HIDDEN in source_text


def finish(binary: bytes) -> bytes:
    """Raises ValueError if the binary is not the PTX that is expected, rather than let a kernel run without them."""
    text, targets = re.subn(r"\.target sm_90a?\b", ".target sm_90a", binary.rstrip(b"\0").decode())
    text, arrays = _ENLARGED.subn(r"\1[\2]", text)
    if not (targets and arrays and _HIDDEN in text):
        raise ValueError("the driver's binary is not PTX for sm_90 with the kernel's marks in it")
    return text.replace(_HIDDEN, "").encode() + b"\0"
