"""`clgen bench`."""

from typing import Any

import click

from clgen.cli import options, output
from clgen.runtime.driver.discovery import find_device
from clgen.tuner.comparison import Comparison, compare
from clgen.tuner.workloads import recorded_workload, typical_problems


@click.command()
@options.one_device
@click.option("--kernels", metavar="A,B", callback=options.names, help="Families. [default: the main five]")
@click.option("--dtype", metavar="A,B", callback=options.names, help="By torch's names. [default: float32]")
@click.option("--workload", "file", metavar="FILE", help="Time a recording's problems, and add up their calls.")
@options.as_json
def bench(device: int, kernels: list[str], dtype: list[str], file: str | None, as_json: bool) -> None:
    """Time typical problems with the settings in use, beside the untuned portable kernels. Stores nothing."""
    info, _ = find_device(device)
    calls = dict(recorded_workload(file, kernels, dtype)) if file else {}
    problems = list(calls) or typical_problems(info, kernels, dtype)
    output.print_line(f"Timing {len(problems)} problems on {info.name}", stderr=True)
    results = [_as_json(comparison) for comparison in compare(device, problems)]
    for result, count in zip(results, calls.values(), strict=False):
        result["calls"] = count
    if as_json:
        output.print_json(results)
        return
    numeric = {"Baseline µs": "baseline_us", "µs": "time_us", "GFLOP/s": "gflops", "GB/s": "gigabytes_per_second"}
    rows = [
        (
            *(result[key] for key in ("family", "dtype", "problem", "origin")),
            *(f"{result[key]:,.1f}" for key in numeric.values()),
            f"{result['baseline_us'] / result['time_us']:.2f}×",
        )
        for result in results
    ]
    output.print_table(("Family", "Dtype", "Problem", "Settings", *numeric, "Gain"), rows, (*numeric, "Gain"))
    if calls:
        before, after = (sum(it["calls"] * it[key] for it in results) / 1000 for key in ("baseline_us", "time_us"))
        output.print_line(
            f"All calls take {after:,.2f} ms, against the baseline's {before:,.2f}: {before / after:.2f}×."
        )


def _as_json(comparison: Comparison) -> dict[str, Any]:
    problem = comparison.problem
    return {
        "family": problem.family,
        "dtype": problem.main_dtype.name,
        "problem": problem.describe(),
        "config": dict(comparison.choice.settings),
        "origin": str(comparison.choice.origin),
        "time_us": comparison.time_us,
        "baseline_us": comparison.baseline_us,
        "gflops": problem.flops / comparison.time_us / 1e3,
        "gigabytes_per_second": problem.bytes / comparison.time_us / 1e3,
    }
