"""Times operators, training steps and inference on `ocl:0` beside one of torch's own devices.

    python benchmarks/against_peer.py 'gemm_*' add sum resnet50 --modes float32 bfloat16 --with eager compiled
    python benchmarks/against_peer.py 'llama_*' '*_x1000' --with eager python --jobs 16 --json results.jsonl

torch allows one accelerator in a process, so each contender gets processes of its own. `--jobs` of them prepare at
once, and then take turns at being timed while the rest sleep. All start from the same seeded data, and a case
whose results differ from the peer's gets no ratio. A case with a type of its own runs once, whatever the modes.
"""

import argparse
import sys
from pathlib import Path

from cases import CASES
from patterns import names_matching
from planning import CONTENDERS, MODES, matches_of
from reporting import Report
from running import Schedule, results_of


def count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=["*"], help=f"shell patterns for {', '.join(CASES)}")
    parser.add_argument("--peer", default="cuda")
    parser.add_argument("--modes", nargs="+", default=["float32"], choices=MODES)
    parser.add_argument("--with", dest="contenders", nargs="+", default=["eager"], choices=list(CONTENDERS)[1:])
    parser.add_argument("--turns", type=count, default=3, help="of each process; a shared host needs many")
    parser.add_argument("--rounds", type=count, default=3, help="timed in each turn; the median of all counts")
    parser.add_argument("--jobs", type=count, default=1, help="processes that hold the device at once")
    parser.add_argument(
        "--patience", type=float, default=900, help="seconds to prepare, or for a turn; Inductor takes minutes"
    )
    parser.add_argument("--json", type=Path, help="a file for the results, one on each line, written as they come")
    arguments = parser.parse_args()
    names = names_matching(parser, arguments.cases, CASES)
    modes, contenders = list(dict.fromkeys(arguments.modes)), list(dict.fromkeys(arguments.contenders))
    matches = list(matches_of(names, modes, contenders))
    for name in contenders:
        if not any(job.contender == name for match in matches for job in match):
            limit = " and only on models that compile" if CONTENDERS[name].backend else ""
            parser.error(f"{name} is timed only in {' and '.join(CONTENDERS[name].modes)}{limit}")
    schedule = Schedule(arguments.peer, arguments.jobs, arguments.turns, arguments.rounds, arguments.patience)
    report = Report(arguments.json)
    for result in results_of(matches, schedule):
        report.add(result)
    return int(report.has_failures)


if __name__ == "__main__":
    sys.exit(main())
