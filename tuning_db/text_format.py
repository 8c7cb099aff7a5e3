"""The text form of results: a header line, then one self-contained JSON object for each entry."""

import json
import os
import reprlib
from collections.abc import Iterable, Iterator
from dataclasses import fields
from typing import Any

from . import validation
from .errors import FormatError
from .line_format import LineFormat
from .records import DeviceKey, Entry, Measurement, MeasurementEntry, ProblemKey, RooflineEntry, Winner

FORMAT = LineFormat("clgen-tuning-results", 1, "exported tuning results")
MAX_BYTES = 512 * 2**20

_KINDS: dict[str, type] = {"roofline": RooflineEntry, "winner": Winner, "measurement": MeasurementEntry}
_KIND_NAMES = {kind: name for name, kind in _KINDS.items()}
_PARTS: dict[str, type] = {"device": DeviceKey, "problem": ProblemKey, "measurement": Measurement}
_FIELDS = {kind: [field.name for field in fields(kind)] for kind in (*_KINDS.values(), *_PARTS.values())}


def format_lines(entries: Iterable[Entry]) -> Iterator[str]:
    yield FORMAT.header
    for entry in entries:
        line = {"kind": _KIND_NAMES[type(entry)], **_values(entry)}
        yield json.dumps(line, default=_values, ensure_ascii=False)


def read_entries(path: str | os.PathLike[str]) -> list[Entry]:
    """Every entry of a file, checked. Raises `FormatError` at the first bad line."""
    entries: list[Entry] = []
    keys: dict[object, object] = {}
    for number, line in FORMAT.read(path, MAX_BYTES):
        try:
            entries.append(_entry(line, keys))
        except ValueError as error:
            raise FormatError(path, number, str(error)) from None
    return entries


def _values(record: Any) -> dict[str, Any]:
    return {name: getattr(record, name) for name in _FIELDS[type(record)]}


def _entry(line: dict[str, Any], keys: dict[object, object]) -> Entry:
    kind = line.pop("kind", None)
    if not isinstance(kind, str) or kind not in _KINDS:
        raise validation.invalid("kind", f"one of {', '.join(_KINDS)}", kind)
    _check_fields(f"a {kind} line", _KINDS[kind], line)
    for name, part in _PARTS.items():
        if name in line:
            _check_fields(name, part, line[name])
            value = part(**line[name])
            # Keys repeat on thousands of lines; sharing them keeps a large import in memory.
            line[name] = value if part is Measurement else keys.setdefault(value, value)
    entry: Entry = _KINDS[kind](**line)
    return entry


def _check_fields(label: str, kind: type, value: object) -> None:
    if not isinstance(value, dict):
        raise validation.invalid(label, "a JSON object", value)
    expected = _FIELDS[kind]
    faults = [f"lacks the field {name!r}" for name in expected if name not in value]
    faults += [f"has an unknown field {reprlib.repr(name)}" for name in value if name not in expected]
    if faults:
        raise ValueError(f"{label} {' and '.join(faults[:3])}")
