"""What tuning gains on a card never seen: no shipped results, only `mma`, and the defaults of a modest GPU.

    python benchmarks/unseen_card.py results --standard 300 --own 120

Gives each job's kernel time untuned, after the standard `clgen tune`, and after tuning its own recording as well.
Recordings and databases stay in the folder, and those that are already there are not made again.
"""

import argparse
import contextlib
import importlib
import json
import math
import multiprocessing
import os
import re
import sqlite3
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch
from cases import MODELS, Setup

import clgen
from clgen.runtime import open_device

JOBS = ("resnet50", "diffusion_unet", "whisper_encoder", "llama_decode")
COLUMNS = ("untuned", "standard", "own")
CALLS = 15
UNSEEN = str(Path(__file__).with_name("unseen"))


def database_of(folder: Path, job: str, column: str) -> Path:
    return folder / f"{job if column == 'own' else column}.db"


def prepared(job: str, database: Path) -> Any:
    clgen.config.database_path, clgen.config.fallback, clgen.config.builders = database, "error", 2
    importlib.import_module("torch_bridge")
    torch.manual_seed(0)
    case = MODELS[job]
    run = case.prepare(Setup("ocl:0", None if case.dtype else "float32", "clgen" if "decode" in job else None))
    run.call()
    run.rewind()
    return run


def record(job: str, folder: Path) -> None:
    run = prepared(job, database_of(folder, job, "untuned"))
    with torch.ocl.record_workload(folder / f"{job}.jsonl"):
        run.call()


def kernel_times(job: str, database: Path, ready: Any, turn: Any) -> dict[str, float]:
    """Milliseconds of a call, by problem and settings.

    A traced launch includes the driver's time to submit it, which only ever adds. So each counts with its least time.
    """
    calls = []
    try:
        run = prepared(job, database)
        torch.ocl.synchronize()
        for _ in range(CALLS):
            # The processes go in rounds, so that a slow spell of the host meets every column.
            ready.wait()
            with turn:
                run.rewind()
                with open_device(0).trace() as launches:
                    run.call()
                calls.append(launches)
        ready.wait()
    except BaseException:
        ready.abort()
        raise
    times: dict[str, float] = defaultdict(float)
    for repeats in zip(*calls, strict=True):
        times[repeats[0].label] += min(launch.duration_us for launch in repeats) / 1e3
    return dict(times)


def noise(standard: dict[str, float], own: dict[str, float]) -> float:
    """The ratio of the kernels that have the same settings in both, wherever those came from."""
    first, second = ({re.sub(r"\[\w+:", "[", label): ms for label, ms in each.items()} for each in (standard, own))
    same = first.keys() & second.keys()
    return sum(map(first.__getitem__, same)) / sum(map(second.__getitem__, same)) if same else math.nan


def tune(database: Path, seconds: float, *options: str, after: Path | None = None) -> None:
    if not database.exists():
        if after:
            with contextlib.closing(sqlite3.connect(after)) as source:
                source.execute("VACUUM INTO ?", [str(database)])
        command = [sys.executable, "-m", "clgen", "tune", "--budget", str(seconds), *options]
        subprocess.run(command, env=os.environ | {"CLGEN_DB": str(database)}, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--jobs", nargs="+", default=JOBS, choices=MODELS, metavar="JOB")
    parser.add_argument("--standard", type=float, default=300, metavar="SECONDS")
    parser.add_argument("--own", type=float, default=120, metavar="SECONDS", help="for each job")
    arguments = parser.parse_args()
    folder, jobs = arguments.folder, arguments.jobs
    folder.mkdir(parents=True, exist_ok=True)
    sys.path.insert(0, UNSEEN)
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
    context = multiprocessing.get_context("spawn")

    def at_once(function: Any, calls: list[tuple[Any, ...]]) -> list[Any]:
        with context.Pool(max(len(calls), 1), maxtasksperchild=1) as pool:
            return pool.starmap(function, calls, chunksize=1)

    at_once(record, [(job, folder) for job in jobs if not (folder / f"{job}.jsonl").exists()])
    tune(standard := database_of(folder, "", "standard"), arguments.standard)
    for job in jobs:
        tune(database_of(folder, job, "own"), arguments.own, "--workload", str(folder / f"{job}.jsonl"), after=standard)
    cells = [(job, column) for job in jobs for column in COLUMNS]
    with context.Manager() as manager:
        shared = manager.Barrier(len(cells)), manager.Lock()
        results = at_once(kernel_times, [(job, database_of(folder, job, column), *shared) for job, column in cells])
    times = {job: dict(zip(COLUMNS, results[len(COLUMNS) * at :], strict=False)) for at, job in enumerate(jobs)}
    (folder / "times.json").write_text(json.dumps(times, indent=1))
    print(f"{'kernel ms':20}", *(f"{column:>10}" for column in COLUMNS), "  standard over own  with equal settings")
    for job, row in times.items():
        totals = [sum(row[column].values()) for column in COLUMNS]
        ratios = f"{totals[1] / totals[2]:19.2f}{noise(row['standard'], row['own']):21.2f}"
        print(f"{job:20}", *(f"{total:10.2f}" for total in totals), ratios)


if __name__ == "__main__":
    main()
