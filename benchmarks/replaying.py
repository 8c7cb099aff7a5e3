"""A child process of `unseen_card.py`: times recorded problems with the settings of several databases."""

import statistics
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

import clgen
from clgen.ir.layout import Operand, round_up
from clgen.kernels.contract import Problem
from clgen.kernels.space import spelled
from clgen.runtime import Device, open_device
from clgen.selection import engine

ROUNDS = 15


class Operands:
    """Memory for any problem. Each call gets other floats, so that no cache holds them, and indices of zero."""

    def __init__(self, device: Device, largest: int) -> None:
        self._size, self._next = max(2 * largest, 2**28), 0
        # Moderate numbers in float16, bfloat16 and float32 alike.
        floats = np.random.default_rng(0).integers(0, 2**16, 2**20, np.uint16) & 0x81FF | 0x3C00
        self._regions = {}
        for kind, pattern in {"float": floats, "index": 0 * floats, "bool": 0 * floats + 0x101, "out": floats}.items():
            self._regions[kind] = device.allocate(self._size)
            device.write(self._regions[kind].address, np.resize(pattern, self._size // 2))

    def addresses(self, problem: Problem) -> list[int]:
        kinds = [
            "bool" if it.dtype.kind == "bool" else "index" if it.dtype.is_integer else "float" for it in problem.inputs
        ]
        if self._next + extent(problem) > self._size:
            self._next = 0
        found = []
        for kind, operand in zip(kinds + ["out"] * len(problem.outputs), operands_of(problem), strict=True):
            found.append(self._regions[kind].address + self._next)
            self._next += padded(operand)
        return found


def operands_of(problem: Problem) -> tuple[Operand, ...]:
    return *problem.inputs, *problem.outputs


def padded(operand: Operand) -> int:
    return round_up(operand.span * operand.dtype.itemsize, 4096)


def extent(problem: Problem) -> int:
    return sum(map(padded, operands_of(problem)))


def replay(
    share: list[tuple[str, Problem, int]], databases: dict[str, dict[str, Path]], ready: Any, turn: Any
) -> list[dict[str, Any]]:
    """Each problem's settings and milliseconds in each column, whose database is `databases[job][column]`.

    Equal settings are timed once, and others in turns.
    """
    try:
        device, chosen = open_device(0), []
        memory = Operands(device, max(extent(problem) for _, problem, _ in share))
        for job, problem, _ in share:
            choices = {}
            for column, path in databases[job].items():
                clgen.config.database_path = path
                choices[column] = engine.choose(device, problem)
            chosen.append(choices)
            for choice in choices.values():
                choice.executable(memory.addresses(problem), [1] * len(problem.scalars))
        device.synchronize()
    finally:
        ready.wait()
    rows = []
    with turn:
        for (job, problem, calls), choices in zip(share, chosen, strict=True):
            settings = {column: spelled(choice.settings) for column, choice in choices.items()}
            distinct = {settings[column]: choice.executable for column, choice in choices.items()}
            times = defaultdict(list)
            for name, executable in [*distinct.items()] * ROUNDS:
                with device.trace() as launches:
                    executable(memory.addresses(problem), [1] * len(problem.scalars))
                times[name].append(sum(launch.duration_us for launch in launches))
            ms = {column: calls * statistics.median(times[name]) / 1e3 for column, name in settings.items()}
            rows.append({"job": job, "problem": problem.title(), "calls": calls, "settings": settings, "ms": ms})
    return rows
