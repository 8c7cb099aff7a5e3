"""Workload files: a header line, then one line for each problem with the number of its calls."""

import json
import os
import reprlib
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import filelock

from clgen import kernels
from clgen.errors import ClgenError, ProblemError
from clgen.kernels.contract import Problem
from clgen.selection.keys import problem_key
from clgen.tuner import codec
from tuning_db import FormatError, LineFormat, replacing

FORMAT = LineFormat("clgen-workload", 1, "a workload, as CLGEN_RECORD writes it", may_be_empty=True)
MAX_BYTES = 64 * 2**20
MAX_CALLS = 2**63 - 1
LOCK_SECONDS = 120

_KEYS = ("family", "type", "problem", "calls")


def read_workload(path: str | os.PathLike[str]) -> list[tuple[Problem, int]]:
    """Each distinct problem of a recorded file with its calls. A `FormatError` names the first bad line."""
    calls: Counter[Problem] = Counter()
    for number, line in FORMAT.read(path, MAX_BYTES):
        try:
            problem, count = _parse(line)
        except ClgenError as error:
            raise FormatError(path, number, str(error)) from None
        calls[problem] += count
    return list(calls.items())


def add_to_workload(path: Path, calls: Mapping[Problem, int]) -> None:
    """Adds calls to those in the file, which is replaced whole or not at all. Processes take turns."""
    path = Path(os.path.realpath(path))
    if path.exists() and not path.is_file():
        raise FormatError(path, None, "not a regular file, so calls cannot be added to it")
    path.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(path.with_name(f".{path.name}.lock"), LOCK_SECONDS):
        total = Counter(dict(read_workload(path)) if path.exists() else {})
        total.update(calls)
        # The count comes last, so that a line keeps its place when the count changes.
        lines = sorted(_format(problem, count) for problem, count in total.items() if count)
        text = "".join(f"{line}\n" for line in (FORMAT.header, *lines))
        if len(text) > MAX_BYTES:
            raise FormatError(path, None, f"would grow beyond the limit of {MAX_BYTES:,} bytes")
        with replacing(path) as file:
            file.write(text.encode())


def check_recordable(problem: Problem) -> None:
    """Raises `ProblemError` unless the problem's line can be read again, so that no line spoils a file."""
    _parse(json.loads(_format(problem, 1)))


def _format(problem: Problem, calls: int) -> str:
    values = problem.family, type(problem).__name__, codec.encode(problem), min(calls, MAX_CALLS)
    return json.dumps(dict(zip(_KEYS, values, strict=True)), separators=(",", ":"))


def _parse(line: dict[str, Any]) -> tuple[Problem, int]:
    if line.keys() != set(_KEYS):
        raise ProblemError(f"expected the keys {', '.join(_KEYS)}, not {reprlib.repr(list(line))}")
    family = kernels.family(codec.decode(str, line["family"], "family"))
    kinds = {kind.__name__: kind for kind in family.problem_types}
    if (name := codec.decode(str, line["type"], "type")) not in kinds:
        raise ProblemError(f"unknown type {name!r}; {family.name} has {', '.join(kinds)}")
    if (calls := codec.decode(int, line["calls"], "calls")) < 1:
        raise ProblemError(f"calls must be at least 1, not {calls}")
    try:
        problem: Problem = codec.decode(kinds[name], line["problem"], "problem")
        problem_key(problem)
        for cost in (problem.flops, problem.bytes):
            codec.decode(int, cost, "the problem's size")
    except ClgenError:
        raise
    except (ArithmeticError, AssertionError, LookupError, ValueError) as error:  # fields that contradict each other
        raise ProblemError(f"not a possible {name}: {error}") from None
    return problem, calls
