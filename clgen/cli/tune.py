"""`clgen tune`."""

import math
import time

import click

from clgen import tuner
from clgen.cli import options, output
from clgen.cli.progress import ProgressDisplay, summary
from clgen.config import config
from clgen.kernels import FAMILY_NAMES, MAIN_FAMILY_NAMES
from clgen.runtime.driver.discovery import find_device
from clgen.selection.cost import cost
from clgen.tuner.workloads import recorded_workload

CLOSING_SECONDS = 0.5  # for the interpreter's start and end, and the table


@click.command()
@options.one_device
@click.option(
    "--kernels",
    metavar="A,B",
    callback=options.names,
    help=f"Families, of {', '.join(FAMILY_NAMES)}. [default: {','.join(MAIN_FAMILY_NAMES)}, or all of a workload]",
)
@click.option(
    "--dtype", metavar="A,B", callback=options.names, help="By torch's names. [default: float32, or all of a workload]"
)
@click.option("--workload", "file", metavar="FILE", help="Tune the problems that CLGEN_RECORD=FILE has recorded.")
@click.option("--budget", default=300.0, show_default=True, metavar="SECONDS", help="Time for the whole command.")
@options.as_json
@click.pass_obj
def tune(
    started: float | None,
    device: int,
    kernels: list[str],
    dtype: list[str],
    file: str | None,
    budget: float,
    as_json: bool,
) -> None:
    """Find the fastest correct settings for a device, and store them. Run it again to go on searching."""
    if not 0 < budget < math.inf:
        raise click.BadParameter("must be a number of seconds above zero", param_hint="--budget")
    deadline = (started or time.monotonic()) + budget - CLOSING_SECONDS - min(budget / 200, 1)
    info, _ = find_device(device)
    is_program = file is not None
    if file is None:
        workload = tuner.standard_workload(info, kernels, dtype)
    else:
        workload = recorded_workload(file, kernels, dtype)
    output.print_line(f"Tuning {len(workload)} problems on {info.name} for up to {budget:g} s", stderr=True)
    display = ProgressDisplay()
    try:
        with display:
            tuner.tune(
                workload, device, max(deadline - time.monotonic(), 1e-3), progress=display, is_program=is_program
            )
    except KeyboardInterrupt:
        _print_results(display.reports, as_json, is_program)
        output.print_line("Interrupted. What was measured is stored, and the next run goes on from there.", stderr=True)
        raise SystemExit(output.INTERRUPTED) from None
    _print_results(display.reports, as_json, is_program)
    if any(report.error for report in display.reports) and not any(report.winner for report in display.reports):
        raise click.ClickException("no problem could be tuned")


def _print_results(reports: list[tuner.Report], as_json: bool, is_program: bool) -> None:
    if as_json:
        output.print_json(
            [
                output.winner_as_json(report.winner, report.failures) | ({"calls": report.calls} if is_program else {})
                for report in reports
                if report.winner
            ]
        )
    elif winners := [report.winner for report in reports if report.winner]:
        output.print_winners(winners)
    for report in reports:
        if report.error:
            output.print_line(f"Warning: {report.problem.title()}: {report.error.splitlines()[0]}", stderr=True)
    output.print_line(f"{summary(reports)}. Results are in {config.database_path}", stderr=True)
    if is_program and any(report.winner for report in reports):
        output.print_line(_saving(reports), stderr=True)
    if any(not report.winner and not report.error for report in reports):
        order = "; the heaviest went first" if is_program else ""
        output.print_line(
            f"The time ran out before every problem had its turn{order}. Run again to go on.", stderr=True
        )


def _saving(reports: list[tuner.Report]) -> str:
    tuned = [(report.calls, report.winner) for report in reports if report.winner]
    before = sum(calls * winner.default_us for calls, winner in tuned) / 1000
    after = sum(calls * winner.best_us for calls, winner in tuned) / 1000
    weights = [(report.calls * cost(report.problem), report.winner) for report in reports]
    covered = sum(weight for weight, winner in weights if winner) / (sum(weight for weight, _ in weights) or 1)
    return (
        f"Estimated time saved: {before - after:,.2f} ms ({1 - after / before:.0%}). The recorded calls of problems "
        f"with a result, about {covered:.0%} of the work, take {before:,.2f} ms by default and {after:,.2f} ms tuned."
    )
