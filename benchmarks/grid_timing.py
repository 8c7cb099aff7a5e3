"""Chooses a sub-grid of a problem's settings for `strategies.py`, and times every point of it."""

import math
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from clgen.ir.device_info import DeviceInfo
from clgen.kernels.contract import Problem
from clgen.kernels.space import Grid, Settings
from clgen.tuner.runner import Deadlines, Failed, Runner
from clgen.tuner.search import Search
from clgen.tuner.sharing import Machine, worker_count
from clgen.tuner.strategies import Key, key_of
from clgen.tuner.threads import run_on_threads
from tuning_db import Database


def sub_grid(problem: Problem, device: DeviceInfo, points: int) -> Grid:
    """Widens the knobs' ranges in turn, outwards from the default, until at least `points` settings are allowed."""
    default = problem.default(device)
    whole = next(grid for grid in problem.space(device).grids if default in grid)

    def launches(settings: Settings) -> list[object]:
        return [(one.source, one.groups, one.group_size) for one in problem.plan(settings, device).launches]

    def outwards(knob: str) -> list[int | str]:
        """Without the values that change nothing, which would only multiply the best point."""
        values, usual = whole.knobs[knob], launches(default)
        nearest = sorted(values, key=lambda value: abs(values.index(value) - values.index(default[knob])))
        moves = ({**default, knob: value} for value in nearest[1:])
        return [default[knob], *(move[knob] for move in moves if move not in whole or launches(move) != usual)]

    orders = {knob: outwards(knob) for knob in whole.knobs}

    def grid_of(widths: dict[str, int]) -> Grid:
        knobs = {knob: tuple(v for v in whole.knobs[knob] if v in orders[knob][: widths[knob]]) for knob in orders}
        return Grid(knobs, whole.allows)

    widths = dict.fromkeys(orders, 1)
    while growing := [knob for knob in orders if widths[knob] < len(orders[knob])]:
        sizes = {knob: sum(1 for _ in grid_of(widths | {knob: widths[knob] + 1})) for knob in growing}
        knob = min(growing, key=widths.__getitem__)
        if sizes[knob] >= points:  # the last step is the smallest that is enough
            knob = min((knob for knob in growing if sizes[knob] >= points), key=sizes.__getitem__)
        widths[knob] += 1
        if sizes[knob] >= points:
            break
    return grid_of(widths)


def time_all(problem: Problem, device: DeviceInfo, points: list[Settings], seconds: float) -> dict[Key, float | None]:
    """With the tuner's own children, checks and timing: builds overlap, and launches take turns."""
    workers, waiting = worker_count(device), iter(points)
    machine = Machine(device, workers)
    runners = [Runner(device, machine, Deadlines()) for _ in range(workers)]
    times: dict[Key, float | None] = {}

    def work(runner: Runner, search: Search) -> None:
        runner.turn_to(search)
        for settings in waiting:
            try:
                time_us = runner.measure(settings, search.best_us).time_us or math.inf
                times[key_of(settings)], search.best_us = round(time_us, 1), min(search.best_us, time_us)
            except Failed as failure:
                times[key_of(settings)] = None
                print(f"{failure.status}: {dict(settings)}: {str(failure).splitlines()[0]}", file=sys.stderr)

    with tempfile.TemporaryDirectory() as folder:
        search = Search(problem, 1, device, Database(Path(folder, "db")))
        run_on_threads(runners, partial(work, search=search), deadline=time.monotonic() + seconds)
    return times
