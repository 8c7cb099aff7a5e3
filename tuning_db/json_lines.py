"""Reads JSON lines as editors and shells really save them, and refuses what has no single meaning."""

import io
import json
import math
import os
import reprlib
from collections.abc import Iterator
from typing import Any

from .errors import FormatError

MAX_FILE_BYTES = 64 * 2**20
MAX_LINE_CHARACTERS = 2**20
MAX_DEPTH = 64


def read_json_lines(
    path: str | os.PathLike[str], *, max_bytes: int = MAX_FILE_BYTES
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield the line number and the JSON object of each line that is not blank.

    UTF-8, UTF-16, UTF-32, byte-order marks and any line ends read alike. Raises `FormatError` for a file that is
    unreadable or over `max_bytes`, and for a line that is not one object or has NaN, an infinity, a repeated key
    or more than 64 levels. Callers name their own objections with `FormatError(path, number, reason)`.
    """
    for number, line in _lines(path, max_bytes):
        # Joining files leaves byte-order marks in the middle, and DOS tools end a file with Ctrl-Z.
        line = line.lstrip("\ufeff").rstrip("\x1a").strip()
        if not line:
            continue
        try:
            value = parse_json(line)
        except ValueError as error:
            raise FormatError(path, number, str(error)) from None
        if not isinstance(value, dict):
            raise FormatError(path, number, f"expected one JSON object on each line, not {reprlib.repr(value)}")
        yield number, value


def parse_json(text: str) -> Any:
    """Parse strictly; every fault is a ValueError."""
    too_deep = f"nested more than {MAX_DEPTH} levels deep"
    try:
        value = _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"not one complete JSON value ({error.msg}: column {error.colno})") from None
    except RecursionError:
        raise ValueError(too_deep) from None
    if text.count("[") + text.count("{") > MAX_DEPTH and _is_deeper(value, MAX_DEPTH):
        raise ValueError(too_deep)
    return value


def _lines(path: str | os.PathLike[str], max_bytes: int) -> Iterator[tuple[int, str]]:
    too_large = FormatError(path, None, f"larger than the limit of {max_bytes:,} bytes; split it into smaller files")
    number = size = 0
    try:
        with open(path, "rb") as file:
            if os.fstat(file.fileno()).st_size > max_bytes:
                raise too_large
            encoding = json.detect_encoding(file.peek(4)[:4])
            # Bad bytes come through as surrogates, so that the line which holds them can be named.
            errors = "surrogateescape" if encoding.startswith("utf-8") else "surrogatepass"
            with io.TextIOWrapper(file, encoding, errors) as text:
                while line := text.readline(MAX_LINE_CHARACTERS + 1):
                    size += len(line.encode(encoding)) - len("".encode(encoding))  # a pipe has no size to ask for
                    number += 1
                    if size > max_bytes:
                        raise too_large
                    if len(line.removesuffix("\n")) > MAX_LINE_CHARACTERS:
                        raise FormatError(path, number, f"longer than {MAX_LINE_CHARACTERS:,} characters")
                    yield number, line
    except UnicodeError:
        raise FormatError(
            path, number + 1, f"not valid {encoding.upper().removesuffix('-SIG')} text; save the file as UTF-8"
        ) from None
    except OSError as error:
        raise FormatError(path, None, f"cannot be read ({error.strerror})") from None


def _is_deeper(value: Any, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    children = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_is_deeper(child, levels - 1) for child in children)


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = {}
    for key, value in pairs:
        if key in result:
            raise ValueError(f"the key {reprlib.repr(key)} appears twice")
        result[key] = value
    return result


def _finite(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError(f"{text[:30]} is not a finite number")
    return value


_DECODER = json.JSONDecoder(object_pairs_hook=_unique_keys, parse_float=_finite, parse_constant=_finite)
