"""What tuning gains on a card never seen: no shipped results, only `mma`, and the defaults of a modest GPU.

    python benchmarks/unseen_card.py results --standard 300 --own 120

Gives each job's kernel time untuned, after the standard `clgen tune`, and after tuning its own recording as well. It is
the sum over the recorded problems, each timed alone, since a whole model's trace varies with the host by a tenth.
Recordings and databases stay in the folder, and those that are already there are not made again.
"""

import argparse
import contextlib
import importlib
import itertools
import json
import multiprocessing
import os
import sqlite3
import subprocess
import sys
from pathlib import Path
from typing import Any

from replaying import replay

import clgen
from clgen.children.process import usable_cores
from clgen.ir.layout import ceil_div
from clgen.tuner import read_workload

JOBS = ("resnet50", "diffusion_unet", "whisper_encoder", "llama_decode")
COLUMNS = ("untuned", "standard", "own")
UNSEEN = str(Path(__file__).with_name("unseen"))


def database_of(folder: Path, job: str, column: str) -> Path:
    return folder / f"{job if column == 'own' else column}.db"


def record(job: str, folder: Path) -> None:
    import torch
    from cases import MODELS, Setup

    clgen.config.database_path, clgen.config.fallback = database_of(folder, job, "untuned"), "error"
    importlib.import_module("torch_bridge")
    case = MODELS[job]
    run = case.prepare(Setup("ocl:0", None if case.dtype else "float32", "clgen" if "decode" in job else None))
    run.call()
    run.rewind()
    with torch.ocl.record_workload(folder / f"{job}.jsonl"):
        run.call()


def tune(database: Path, seconds: float, *options: str, after: Path | None = None) -> None:
    if not database.exists():
        if after:
            with contextlib.closing(sqlite3.connect(after)) as source:
                source.execute("VACUUM INTO ?", [str(database)])
        command = [sys.executable, "-m", "clgen", "tune", "--budget", str(seconds), *options]
        subprocess.run(command, env=os.environ | {"CLGEN_DB": str(database)}, check=True)


def main() -> None:
    from cases import MODELS  # not above, where each child would import torch

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--jobs", nargs="+", default=JOBS, choices=MODELS, metavar="JOB", help="of %(choices)s")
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
    work = [(job, *recorded) for job in jobs for recorded in read_workload(folder / f"{job}.jsonl")]
    work.sort(key=lambda each: (each[0], each[1].family))  # so that few processes build the same kernel
    step = ceil_div(len(work), max(usable_cores() - 2, 1))
    shares = [work[first : first + step] for first in range(0, len(work), step)]
    databases = {job: {column: database_of(folder, job, column) for column in COLUMNS} for job in jobs}
    with context.Manager() as manager:
        shared = manager.Barrier(len(shares)), manager.Lock()
        rows = list(itertools.chain(*at_once(replay, [(share, databases, *shared) for share in shares])))
    (folder / "times.json").write_text(json.dumps(rows, indent=1))
    print(f"{'kernel ms':20}", *(f"{column:>10}" for column in COLUMNS), "  standard over own")
    for job in jobs:
        totals = [sum(row["ms"][column] for row in rows if row["job"] == job) for column in COLUMNS]
        print(f"{job:20}", *(f"{total:10.2f}" for total in totals), f"{totals[1] / totals[2]:19.2f}")


if __name__ == "__main__":
    main()
