"""`clgen bench`."""

from typing import Any

import click

from clgen.cli import options, output
from clgen.runtime.driver.discovery import find_device
from clgen.tuner.comparison import Comparison, compare
from clgen.tuner.workloads import typical_problems


@click.command()
@options.one_device
@click.option("--kernels", metavar="A,B", callback=options.names, help="Families. [default: the main five]")
@click.option("--dtype", metavar="A,B", callback=options.names, help="By torch's names. [default: float32]")
@options.as_json
def bench(device: int, kernels: list[str], dtype: list[str], as_json: bool) -> None:
    """Time typical problems with the settings in use, beside the untuned portable kernels. Stores nothing."""
    info, _ = find_device(device)
    problems = typical_problems(info, kernels, dtype)
    output.print_line(f"Timing {len(problems)} problems on {info.name}", stderr=True)
    results = [_as_json(comparison) for comparison in compare(device, problems)]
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
