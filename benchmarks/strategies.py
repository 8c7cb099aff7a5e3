"""Judges search strategies on recorded GEMM timings.

`python benchmarks/strategies.py record FILE` times every point of a sub-grid of the GEMM's space on a device.
`python benchmarks/strategies.py replay FILE` needs no device, and includes Kernel Tuner where it is installed.
"""

import contextlib
import importlib.metadata
import importlib.util
import io
import json
import math
import random
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

from clgen.config import config
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.layout import Operand
from clgen.kernels.contract import Problem
from clgen.kernels.gemm import GemmProblem
from clgen.kernels.space import Grid, Settings
from clgen.runtime.driver.discovery import find_device
from clgen.tuner import replay as replaying
from clgen.tuner.runner import Deadlines, Failed, Runner
from clgen.tuner.search import Search
from clgen.tuner.sharing import Machine, worker_count
from clgen.tuner.strategies import Key, Random, StrategyFactory, default_strategy, key_of
from clgen.tuner.threads import run_on_threads
from tuning_db import Database

ABSENT = 0  # as a time: the constraints forbid this combination. A failure is null.
PEERS = "bayes_opt,genetic_algorithm,pso,simulated_annealing,dual_annealing,diff_evo,greedy_ils,mls"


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


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--device", default=0, show_default=True)
@click.option("--size", default=4096, show_default=True, help="Of the square float32 matrices.")
@click.option("--points", default=1000, show_default=True, help="At least so many settings.")
@click.option("--budget", default=85.0, show_default=True, help="Seconds, after which what is timed is written.")
def record(file: Path, device: int, size: int, points: int, budget: float) -> None:
    """Time a complete sub-grid of the GEMM's settings."""
    began = time.monotonic()
    config.matrix_units = "none"  # their space is too small to need a strategy
    info, matrix = find_device(device)[0], Operand.dense(dtypes.float32, (size, size))
    problem = GemmProblem(matrix, matrix, matrix)
    grid, default = sub_grid(problem, info, points), problem.default(info)
    order = list(grid)
    random.Random(0).shuffle(order)  # so that a drifting clock is noise, and not a slope along a knob
    order.sort(key=lambda settings: settings != default)
    print(f"Timing {len(order)} settings on {info.name}: {grid.knobs}", file=sys.stderr)
    times = time_all(problem, info, order, budget - (time.monotonic() - began))
    contents = {
        "device": f"{info.name}, driver {info.driver}",
        "problem": f"gemm float32 {problem.describe()}",
        "untimed": len(order) - len(times),
        "default": dict(default),
        "knobs": grid.knobs,
        "times_us": [times.get(key_of(settings), ABSENT) for settings in Grid(grid.knobs)],
    }
    file.write_text(json.dumps(contents, separators=(",", ":")) + "\n")
    print(f"Timed {len(times)} of {len(order)} settings in {time.monotonic() - began:.0f} s", file=sys.stderr)
    if len(times) < len(order):
        raise click.ClickException("the sub-grid is incomplete; raise --budget")


def write_peer_cache(record: replaying.Record, knobs: dict[str, list[Any]], path: Path) -> None:
    """The record as a cache file of Kernel Tuner's, whose times are milliseconds."""
    entries = {}
    for key, time_us in record.times.items():
        settings = {knob: dict(key)[knob] for knob in knobs}
        entries[",".join(map(str, settings.values()))] = settings | {
            "time": "RuntimeFailedConfig" if time_us is None else time_us / 1000,
            **dict.fromkeys(("compile_time", "verification_time", "benchmark_time"), 0),
        }
    head = {"device_name": "record", "kernel_name": "gemm", "tune_params_keys": list(knobs), "tune_params": knobs}
    path.write_text(json.dumps(head | {"cache": entries}))


def peer_best(
    record: replaying.Record, knobs: dict[str, list[Any]], cache: Path, strategy: str, evaluations: int, seed: int
) -> float:
    import kernel_tuner

    allowed = {tuple(dict(key)[knob] for knob in knobs) for key in record.times}

    def is_allowed(*values: Any) -> bool:
        is_named = isinstance(values[0], dict)  # it passes either, depending on the strategy
        return (tuple(values[0][knob] for knob in knobs) if is_named else values) in allowed

    random.seed(seed)
    np.random.seed(seed)
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        results, _ = kernel_tuner.tune_kernel(
            *("gemm", "__kernel void gemm() {}", 1, [], knobs),
            restrictions=is_allowed,
            lang="OpenCL",
            strategy=strategy,
            strategy_options={"max_fevals": evaluations},
            cache=str(cache),
            simulation_mode=True,
            quiet=True,
            seed=seed,
        )
    visited = dict.fromkeys(key_of({knob: result[knob] for knob in knobs}) for result in results if result)
    times = [record.times[key] or math.inf for key in visited if key in record.times]
    return min(times[:evaluations], default=math.inf)


@main.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--seeds", default=20, show_default=True)
@click.option("--share", default=0.1, show_default=True, help="Of the settings that a search may evaluate.")
@click.option("--peers", default=PEERS, show_default=True, help="Kernel Tuner's strategies.")
def replay(file: Path, seeds: int, share: float, peers: str) -> None:
    """Print how far from the best each strategy ends."""
    contents = json.loads(file.read_text())
    knobs = {knob: values for knob, values in contents["knobs"].items() if len(values) > 1}
    timings = zip(Grid(knobs), contents["times_us"], strict=True)
    record = replaying.Record((settings, time_us) for settings, time_us in timings if time_us != ABSENT)
    default = {knob: contents["default"][knob] for knob in knobs}
    evaluations = max(int(share * len(record.times)), 1)
    gaps = [time_us / record.best_us - 1 for time_us in record.times.values() if time_us]
    default_gap = (record.times[key_of(default)] or math.inf) / record.best_us - 1
    print(
        f"{contents['problem']} on {contents['device']}: {len(record.times)} settings ({contents['untimed']} more "
        f"untimed), best {record.best_us:,.1f} µs, {sum(gap <= 0.05 for gap in gaps)} within 5%, median "
        f"{statistics.median(gaps):.1%} slower, default {default_gap:.1%} slower.\n\n"
        f"| {evaluations} evaluations, {seeds} seeds | Median distance | Worst | Seeds within 5% |\n|---|--:|--:|--:|"
    )

    def report(name: str, best_us: Callable[[int], float]) -> None:
        ends = [best_us(seed) / record.best_us - 1 for seed in range(seeds)]
        near = sum(end <= 0.05 for end in ends)
        print(f"| {name} | {statistics.median(ends):.1%} | {max(ends):.1%} | {near} |", flush=True)

    def ours(strategy: StrategyFactory, start: list[Settings], seed: int) -> float:
        return replaying.replay(record, strategy, evaluations, seed, start=start)[-1]

    report("clgen", partial(ours, default_strategy, []))
    report("clgen, starting from the default as `tune` does", partial(ours, default_strategy, [default]))
    report("Random search", partial(ours, Random, []))
    if importlib.util.find_spec("kernel_tuner") is None:
        print("Kernel Tuner is left out; `pip install kernel_tuner` adds it.", file=sys.stderr)
        return
    with tempfile.TemporaryDirectory() as folder:
        write_peer_cache(record, knobs, cache := Path(folder, "cache.json"))
        for strategy in filter(None, peers.split(",")):
            name = f"Kernel Tuner {importlib.metadata.version('kernel_tuner')}, {strategy}"
            try:
                report(name, partial(peer_best, record, knobs, cache, strategy, evaluations))
            except Exception as error:
                print(f"| {name} | failed: {type(error).__name__}: {error} | | |")


if __name__ == "__main__":
    main()
