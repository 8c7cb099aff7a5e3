"""Writes docs/operators.md from the registry and from results: `python -m tests.opinfo.document results.jsonl`."""
# ruff: noqa: E501  (a row of a Markdown table cannot be wrapped)

import sys
import textwrap
from collections import defaultdict
from pathlib import Path

import torch

from tests.opinfo import entries, expected, summary
from tests.opinfo.outcomes import Status, read_outcomes
from torch_bridge.compat import library

PAGE = """# Operators

This page is generated. To renew it, which takes about an hour on one core of Intel's CPU runtime:

```sh
python -m tests.opinfo --jobs 2 --results results.jsonl  # --resume goes on after an interruption
CLGEN_NATIVE=0 python -m tests.opinfo.document results.jsonl  # the native front does not list its views
```

An operator with no kernel runs on the CPU and warns once. `CLGEN_FALLBACK=error` raises instead, and
`torch.ocl.fallbacks()` lists what a program met, with counts and time. A bad index raises `IndexError`, at the latest when
a result is read. [8-bit floats](device.md#8-bit-floats) have only the operators listed there.

## Against the CPU

torch {version}'s OpInfo database, every sample, on {device}. A task is one entry in one mode (values, gradients,
non-contiguous inputs, `out=`, in place, error inputs) and dtype, and it ends as its worst sample does. {ran:,} of the
{total:,} tasks ran.

{table}

| Outcome | Meaning |
|---|---|
| device | Right, with no fall-back: within torch's tolerance of the CPU's result, or at most four times as far from the float64 result as the CPU's is |
| ill-conditioned | Neither, on a sample where the CPU errs as much once its inputs change in their last bit. Not counted as a pass |
| fall-back | Right, but on the CPU |
| raises clearly | Says that the device cannot do it |
| other error | An error input that raises another error than the CPU's |
| no reference | The CPU runs none of the samples |

## What does not pass on the device

| Outcome | Reason | Entries |
|---|---|---|
{exceptions}

## Operators with kernels

{count} aten operators, in {overloads:,} overloads. torch composes the others from these.

{names}
"""


def exceptions(outcomes):
    groups = defaultdict(set)
    for outcome in outcomes:
        if outcome.status not in (Status.DEVICE, Status.NO_REFERENCE):
            row = expected.expectation(outcome.task)
            usual = "Large terms cancel." if outcome.status is Status.ROUNDING else "**Unexpected.**"
            groups[outcome.status, row.reason if row else usual].add(outcome.task.entry.removeprefix("nn.functional."))
    ordered = sorted(groups.items(), key=lambda item: (item[0][0].severity, item[0][1]))
    return [f"| {status} | {reason} | `{'`, `'.join(sorted(names))}` |" for (status, reason), names in ordered]


def page(outcomes):
    names = sorted({name.partition(".")[0] for name in library.implemented()})
    functional = [name for name in names if not (name.endswith("_") and name[:-1] in names)]
    return PAGE.format(
        version=torch.__version__.partition("+")[0],
        device=f"{torch.ocl.get_device_name()} ({torch.ocl.get_device_properties(0).platform})",
        ran=len(outcomes),
        total=len(entries.all_tasks()),
        table=summary.table(outcomes),
        exceptions="\n".join(exceptions(outcomes)),
        count=len(functional),
        overloads=len(library.implemented()),
        names=textwrap.fill(" ".join(f"`{name}`" for name in functional), 120),
    )


if __name__ == "__main__":
    target = Path(__file__).parents[2] / "docs" / "operators.md"
    target.write_text(page(read_outcomes(map(Path, sys.argv[1:]))), encoding="utf-8")
