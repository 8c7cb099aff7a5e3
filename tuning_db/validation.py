"""Checks on single values. Each returns the value in its plain form, or raises ValueError."""

import re
import reprlib
import sys
from collections.abc import Mapping
from numbers import Integral, Real

Settings = Mapping[str, int | str]

MAX_SETTINGS = 64
MAX_RANK = 64
MAX_TEXT = 4096
SETTING_RANGE = range(-(2**31), 2**31)  # an OpenCL int
COUNT_RANGE = range(2**63)  # an SQLite integer

_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")


def invalid(name: str, expected: str, value: object) -> ValueError:
    return ValueError(f"{name} must be {expected}, not {reprlib.repr(value)}")


def integer(name: str, value: object, allowed: range = COUNT_RANGE) -> int:
    if type(value) is int and value in allowed:  # the test of an abstract class is slow
        return value
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) not in allowed:
        raise invalid(name, f"an integer from {allowed[0]} to {allowed[-1]}", value)
    return int(value)


def positive(name: str, value: object, *, or_zero: bool = False) -> float:
    if isinstance(value, Real) and not isinstance(value, bool):
        number = int(value) if isinstance(value, Integral) else float(value)
        if 0 < number <= sys.float_info.max or (or_zero and number == 0):
            return abs(float(number))
    raise invalid(name, "a finite number, zero or more" if or_zero else "a finite number above zero", value)


def text(name: str, value: object) -> str:
    """Text that is part of a key, and so is never altered."""
    if type(value) is str and value.isascii() and len(value) <= MAX_TEXT:  # each new shape makes a key
        return value
    if not isinstance(value, str) or remark(name, value) != value:
        raise invalid(name, f"valid text of at most {MAX_TEXT} characters", value)
    return value


def remark(name: str, value: object) -> str:
    """Text for people. It is cut to length: a long compiler log must not cost a result."""
    if not isinstance(value, str):
        raise invalid(name, "text", value)
    return value[:MAX_TEXT].encode(errors="replace").decode()


def identifier(name: str, value: object) -> str:
    if not isinstance(value, str) or not _IDENTIFIER.fullmatch(value):
        raise invalid(name, "an identifier of at most 64 ASCII letters, digits and underscores", value)
    return value[:]  # a slice turns a string enum into plain text


def sizes(value: object) -> tuple[int, ...]:
    if not isinstance(value, tuple | list) or len(value) > MAX_RANK:
        raise invalid("sizes", f"a list of at most {MAX_RANK} integers", value)
    return tuple([integer("a size", size) for size in value])


def settings(value: object) -> dict[str, int | str]:
    """A sorted copy. Settings end up in kernel source, so only identifiers and small integers pass."""
    if not isinstance(value, Mapping) or len(value) > MAX_SETTINGS:
        raise invalid("settings", f"a mapping of at most {MAX_SETTINGS} names to values", value)
    checked: dict[str, int | str] = {}
    for key, choice in value.items():
        name = identifier("a setting's name", key)
        label = f"setting {name}"
        checked[name] = identifier(label, choice) if isinstance(choice, str) else integer(label, choice, SETTING_RANGE)
    return dict(sorted(checked.items()))
