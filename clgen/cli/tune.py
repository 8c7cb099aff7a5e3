"""`clgen tune`."""

import math
import os
import time
from pathlib import Path

import click

from clgen import tuner
from clgen.cli import options, output
from clgen.cli.programs import start_of
from clgen.cli.progress import ProgressDisplay, summary
from clgen.cli.winners import gained, print_winners, winner_as_json
from clgen.config import config
from clgen.ir import dtypes
from clgen.kernels import FAMILY_NAMES, family
from clgen.runtime.driver.discovery import find_device
from clgen.selection.cost import cost
from clgen.tuner.recorded_command import record_command
from clgen.tuner.workload_file import add_to_workload
from clgen.tuner.workloads import recorded_workload
from tuning_db import Database

CLOSING_SECONDS = 0.5  # for the interpreter's start and end, and the table
STANDARD_ERROR = 2


def _seconds(context: click.Context, option: click.Parameter, seconds: float | None) -> float | None:
    if seconds is not None and not 0 < seconds < math.inf:
        raise click.BadParameter("must be a number of seconds above zero")
    return seconds


@click.command(context_settings={"allow_interspersed_args": False})
@options.one_device
@click.option(
    "--kernels",
    metavar="A,B",
    callback=options.names,
    help=f"Families, of {', '.join(FAMILY_NAMES)}. [default: all of the workload]",
)
@click.option("--dtype", metavar="A,B", callback=options.names, help="By torch's names. [default: all of the workload]")
@click.option("--workload", "file", metavar="FILE", help="A recording to tune. A COMMAND's problems are added to it.")
@click.option("--stop-after", type=float, metavar="SECONDS", callback=_seconds, help="Stop the COMMAND after so long.")
@click.option(
    "--budget",
    default=300.0,
    show_default=True,
    metavar="SECONDS",
    callback=_seconds,
    help="Time for everything but the COMMAND.",
)
@options.as_json
@click.argument("command", nargs=-1, type=click.UNPROCESSED)
@click.pass_obj
def tune(
    started: float | None,
    device: int,
    kernels: list[str],
    dtype: list[str],
    file: str | None,
    stop_after: float | None,
    budget: float,
    as_json: bool,
    command: tuple[str, ...],
) -> None:
    """Find the fastest correct settings for a device, and store them. Run it again to go on searching.

    With a COMMAND, as in `clgen tune -- python train.py`, run it first, and tune what it ran. Ctrl-C stops it early.
    """
    if stop_after and not command:
        raise click.UsageError("--stop-after needs a command, as in: clgen tune --stop-after 60 -- python serve.py")
    info, _ = find_device(device)
    if command:
        _check_before_recording(kernels, dtype)
        file, started = _record(command, file, stop_after, as_json), None
    deadline = (started or time.monotonic()) + budget - CLOSING_SECONDS - min(budget / 200, 1)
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


def _check_before_recording(family_names: list[str], dtype_names: list[str]) -> None:
    """The program may run for hours."""
    for name in family_names:
        family(name)
    for name in dtype_names:
        dtypes.by_name(name)
    with Database(config.database_path) as database:
        database.require_writable()


def _record(command: tuple[str, ...], file: str | None, seconds: float | None, as_json: bool) -> str:
    words = [*start_of(command[0]), *command[1:]]
    if file is None:
        file = str(config.database_path.parent / "workloads" / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.jsonl")
    output.print_line(f"Recording to {file}. Ctrl-C stops the program, and starts the tuning.", stderr=True)
    is_new = not Path(file).exists()
    add_to_workload(Path(file), {})  # a path that will not do is refused before the program starts
    before = tuner.read_workload(file)
    status = record_command(words, Path(file).absolute(), seconds, STANDARD_ERROR if as_json else None)
    if tuner.read_workload(file) == before:
        if is_new:
            Path(file).unlink()
        if status:
            raise click.ClickException(f"the program ended with status {status}, and ran nothing on the ocl device")
        raise click.ClickException(
            "the program ran nothing on the ocl device. "
            "One that is written for CUDA needs `clgen tune -- clgen run SCRIPT`"
        )
    if status:
        output.print_line(f"Warning: the program ended with status {status}. Tuning what it had run.", stderr=True)
    return file


def _print_results(reports: list[tuner.Report], as_json: bool, is_program: bool) -> None:
    winners = [report.winner for report in reports if report.winner]
    if as_json:
        output.print_json(
            [
                winner_as_json(report.winner, report.failures) | ({"calls": report.calls} if is_program else {})
                for report in reports
                if report.winner
            ]
        )
    elif winners:
        print_winners(winners)
    for report in reports:
        if report.error:
            output.print_line(f"Warning: {report.problem.title()}: {report.error.splitlines()[0]}", stderr=True)
    output.print_line(f"{summary(reports)}. Results are in {config.database_path}", stderr=True)
    if any(not report.winner and not report.error for report in reports):
        order = "; the heaviest went first" if is_program else ""
        output.print_line(
            f"The time ran out before every problem had its turn{order}. Run again to go on.", stderr=True
        )
    if winners:
        output.print_line(gained(winners), stderr=True)
        if is_program:
            output.print_line(_saving(reports), stderr=True)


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
