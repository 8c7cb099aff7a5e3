"""Judges search strategies on recorded GEMM timings.

`python benchmarks/strategies.py record FILE` times every point of a sub-grid of the GEMM's space on a device.
`python benchmarks/strategies.py replay FILE` needs no device, and includes Kernel Tuner where it is installed.
"""

import importlib.metadata
import importlib.util
import json
import math
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
from grid_timing import sub_grid, time_all
from kernel_tuner_peer import peer_best, write_peer_cache

from clgen.config import config
from clgen.ir import dtypes
from clgen.ir.layout import Operand
from clgen.kernels.gemm import GemmProblem
from clgen.kernels.space import Grid, Settings
from clgen.runtime.driver.discovery import find_device
from clgen.tuner import replay as replaying
from clgen.tuner.strategies import Random, StrategyFactory, default_strategy, key_of

ABSENT = 0  # as a time: the constraints forbid this combination. A failure is null.
PEERS = "bayes_opt,genetic_algorithm,pso,simulated_annealing,dual_annealing,diff_evo,greedy_ils,mls"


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
