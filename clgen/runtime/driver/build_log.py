"""Cutting a compiler's log down to a short message."""

import re
from pathlib import Path

from clgen.ir.plan import Source

_CONTEXT_LINES = 2
_LONGEST_LINE = 200

_LOCATED_ERRORS = (
    # clang, and so NVIDIA, AMD, Intel and Mesa: `<kernel>:3:5: error: ...`
    re.compile(r":(?P<line>\d+):\d+: (?:fatal )?error: (?P<message>.+)"),
    # PoCL: `error: /tmp/a.cl:3:5: ...`, with `<Spelling=...>` after the column inside a macro
    re.compile(r"^error: .*?:(?P<line>\d+):\d+(?: <Spelling=.*?>)?: (?P<message>.+)"),
    # EDG front ends: `"/tmp/a.cl", line 3: error: ...` and `<kernel>(3): error: ...`
    re.compile(r'(?:", line |\()(?P<line>\d+)\)?: (?:catastrophic )?error: (?P<message>.+)'),
)


def first_error(log: str) -> tuple[str, int | None]:
    """The first error's message, and its line in the source if the log gives one."""
    lines = [line.strip() for line in log.splitlines() if line.strip()]
    for line in lines:
        for pattern in _LOCATED_ERRORS:
            if match := pattern.search(line):
                return match["message"], int(match["line"])
    # What the assembler or the linker says has no place in the source.
    errors = [line for line in lines if re.search(r"\b(error|fatal)\s*:", line, re.IGNORECASE)]
    return " ".join(errors[:1] or lines[:2]) or "the compiler gave no reason", None


def describe_failure(device_name: str, source: Source, log: str, saved_at: Path | None) -> str:
    message, line_number = first_error(log)
    lines = [f"The kernel {source.kernel_name} failed to build on {device_name}: {message[: 2 * _LONGEST_LINE]}"]
    if line_number is not None:
        for number, text in enumerate(source.text.split("\n"), 1):
            if abs(number - line_number) <= _CONTEXT_LINES:
                marker = ">" if number == line_number else " "
                lines.append(f"{marker} {number:4} | {text[:_LONGEST_LINE]}".rstrip())
    lines.append(f"The source is saved as {saved_at}" if saved_at else "The source could not be saved.")
    return "\n".join(lines)
