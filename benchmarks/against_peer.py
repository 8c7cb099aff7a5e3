"""Times operators and training steps on `ocl:0` beside one of torch's own devices.

    python benchmarks/against_peer.py 'gemm_*' add sum resnet50 --modes float32 bfloat16 --with eager compiled

torch allows one accelerator in a process, so each contender gets processes of its own. `--jobs` of them prepare at
once, and then take turns at being timed while the rest sleep. All start from the same seeded data, and a case
whose results differ from the peer's gets no ratio.
"""

import argparse
import itertools
import json
import multiprocessing
import sys
import time
from collections.abc import Iterator, Sequence
from fnmatch import filter as matching
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import measuring
import torch
from cases import CASES, MODELS, OPERATORS, Setup

# The relative distance allowed between two devices' results; a deep network's gradients amplify rounding.
TOLERANCES = {"float32": 2e-3, "tf32": 5e-2, "bfloat16": 1e-1}


class Contender(NamedTuple):
    is_peer: bool = False
    backend: str | None = None  # of torch.compile
    kernels: str = "best"  # or "default" for no stored settings, or "portable" for no matrix units
    modes: Sequence[str] = tuple(TOLERANCES)


CONTENDERS = {
    "peer": Contender(is_peer=True),
    "inductor": Contender(is_peer=True, backend="inductor", modes=("float32", "bfloat16")),
    "eager": Contender(),
    "untuned": Contender(kernels="default", modes=("float32",)),
    "portable": Contender(kernels="portable", modes=("float32",)),
    "compiled": Contender(backend="clgen", modes=("float32", "bfloat16")),
}


class Job(NamedTuple):
    names: Sequence[str]
    mode: str
    contender: str


def jobs_of(names: Sequence[str], modes: Sequence[str], contenders: Sequence[str]) -> Iterator[Job]:
    """A model has a process to itself, so that the peak memory is its own. Operators share one, uncompiled."""
    groups = [[name] for name in names if name in MODELS] + [[name for name in names if name in OPERATORS]]
    for group, mode, contender in itertools.product(filter(None, groups), modes, contenders):
        if mode in CONTENDERS[contender].modes and not (CONTENDERS[contender].backend and group[0] in OPERATORS):
            yield Job(group, mode, contender)


def run_together(jobs: Sequence[Job], peer: str, turns: int, rounds: int, patience: float) -> Iterator[dict[str, Any]]:
    context, children = multiprocessing.get_context("spawn"), []
    try:
        for job in jobs:
            is_peer, backend, kernels, _ = CONTENDERS[job.contender]
            ours, theirs = context.Pipe()
            arguments = theirs, job.names, Setup(peer if is_peer else "ocl:0", job.mode, backend), kernels, rounds
            process = context.Process(target=measuring.serve, args=arguments)
            process.start()
            theirs.close()
            children.append((job, ours, process))
        deadline = time.monotonic() + patience
        ready = [connection for _, connection, _ in children if _answers(connection, deadline)]
        for _, connection, process in children:
            if connection not in ready:
                process.kill()  # it would disturb the others' timings
        results = {}
        for connection in ready * turns:  # so that a busy moment of the host does not fall on one contender alone
            connection.send("time")
            results[connection] = connection.recv()
        lost = {"error": f"its process died, or was not ready in {patience:g} s"}
        for job, connection, _ in children:
            for name in job.names:
                found = results.get(connection, {}).get(name, lost)
                yield {"case": name, "mode": job.mode, "contender": job.contender, **found}
    finally:
        for _, _, process in children:
            process.kill()
        for _, _, process in children:
            process.join()


def _answers(connection: Connection, deadline: float) -> bool:
    try:
        return connection.poll(max(deadline - time.monotonic(), 0)) and bool(connection.recv())
    except EOFError:
        return False


def judged(result: dict[str, Any], peer: dict[str, Any]) -> dict[str, Any]:
    row = {key: value for key, value in result.items() if key != "values"}
    if error := result.get("error") or peer.get("error"):
        return row | {"error": error}
    got, wanted = torch.tensor(result["values"]).double(), torch.tensor(peer["values"]).double()
    distance = float((got - wanted).norm() / wanted.norm())
    if not distance <= TOLERANCES[result["mode"]]:
        return row | {"error": f"its results differ from the peer's by {distance:.1e}"}
    return row | {"peer_ms": peer["ms"], "ratio": peer["ms"] / result["ms"], "distance": distance}


def line(row: dict[str, Any], peer: dict[str, Any]) -> str:
    start = f"{row['case']:26} {row['mode']:9} {row['contender']:9}"
    if "error" in row:
        return f"{start} fails: {row['error']}"
    text = f"{start} {row['peer_ms']:10.4f} {row['ms']:10.4f} {row['ratio']:6.2f} {row['distance']:9.1e}"
    if row["case"] in MODELS and "peak_bytes" in peer:
        text += f" {row['peak_bytes'] / peer['peak_bytes']:7.2f} {row['first_seconds']:8.1f}"
    if "kernel_ms" in row:
        text += f" {row['kernel_ms']:10.2f}"
    return text


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=["*"], help=f"shell patterns for {', '.join(CASES)}")
    parser.add_argument("--peer", default="cuda")
    parser.add_argument("--modes", nargs="+", default=["float32"], choices=TOLERANCES)
    parser.add_argument("--with", dest="contenders", nargs="+", default=["eager"], choices=list(CONTENDERS)[1:])
    parser.add_argument("--turns", type=int, default=3, help="of each process; a shared host needs many")
    parser.add_argument("--rounds", type=int, default=3, help="timed in each turn; the median of all counts")
    parser.add_argument("--jobs", type=int, default=1, help="processes that hold the device at once")
    parser.add_argument("--patience", type=float, default=900, help="seconds to prepare; Inductor takes minutes")
    parser.add_argument("--json", type=Path, help="a file for the results, one on each line")
    arguments = parser.parse_args()
    if unknown := [pattern for pattern in arguments.cases if not matching(CASES, pattern)]:
        parser.error(f"unknown cases: {', '.join(unknown)}")
    for name in arguments.contenders:
        if not set(arguments.modes) & set(CONTENDERS[name].modes):
            parser.error(f"{name} is timed only in {' and '.join(CONTENDERS[name].modes)}")
    names = list(dict.fromkeys(name for pattern in arguments.cases for name in matching(CASES, pattern)))
    jobs = list(jobs_of(names, arguments.modes, ["peer", *arguments.contenders]))
    print(f"{'case':26} {'mode':9} {'with':9}    peer ms         ms  ratio  distance  memory  first s  kernel ms")
    peers, rows = {}, []
    for first in range(0, len(jobs), arguments.jobs):
        together = jobs[first : first + arguments.jobs]
        for result in run_together(together, arguments.peer, arguments.turns, arguments.rounds, arguments.patience):
            peer = peers.setdefault((result["case"], result["mode"]), result)
            rows.append(judged(result, peer))
            if result is not peer:
                print(line(rows[-1], peer), flush=True)
            if arguments.json:
                arguments.json.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return 1 if any("error" in row for row in rows) else 0


if __name__ == "__main__":
    sys.exit(main())
