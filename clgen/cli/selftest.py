"""`clgen selftest`."""

import click

from clgen import selftest as checks
from clgen.cli import options, output, selftest_report
from clgen.cli.progress import HEARTBEAT_SECONDS
from clgen.kernels.space import Settings
from clgen.runtime.driver.discovery import find_device
from clgen.selftest.with_torch import check_torch


def _settings(context: click.Context, option: click.Parameter, text: str | None) -> Settings | None:
    if text is None:
        return None
    pairs = [pair.split("=") for pair in options.names(context, option, text)]
    if any(len(pair) != 2 for pair in pairs):
        raise click.BadParameter("write them as knob=value,knob=value")
    return {knob: int(value) if value.removeprefix("-").isdecimal() else value for knob, value in pairs}


@click.command()
@options.one_device
@click.option("--kernels", metavar="A,B", callback=options.names, help="Families. [default: all]")
@click.option("--dtype", metavar="A,B", callback=options.names, help="By torch's names. [default: all]")
@click.option(
    "--budget", default=120.0, show_default=True, metavar="SECONDS", help="No case starts later; inf runs them all."
)
@click.option("--case", "name", metavar="NAME", help="Only this case, as a report names it.")
@click.option("--settings", metavar="K=V,K=V", callback=_settings, help="For --case, in place of those in use.")
@options.as_json
def selftest(
    device: int,
    kernels: list[str],
    dtype: list[str],
    budget: float,
    name: str | None,
    settings: Settings | None,
    as_json: bool,
) -> None:
    """Check a device and its driver against numpy, and stop using the settings that fail. Exits 1 if any does."""
    if name is None and settings is not None:
        raise click.UsageError("--settings needs --case")
    if name is not None and (kernels or dtype):
        raise click.UsageError("--case names its own family and dtype, so leave out --kernels and --dtype")
    info, _ = find_device(device)
    cases = checks.cases_in_order(info, kernels, dtype) if name is None else [checks.case_named(info, name)]
    shown_at = 0.0

    def show_progress(results: checks.Results) -> None:
        nonlocal shown_at
        if results.seconds - shown_at > HEARTBEAT_SECONDS:
            shown_at = results.seconds
            counts = f"{len(results.reached)} of {len(cases)} cases, {len(results.failures)} failed"
            output.print_line(f"[{results.seconds:4.0f} s] {counts}", stderr=True)

    results = checks.run(cases, info, budget, settings=settings, progress=show_progress)
    is_whole = not (name or kernels or dtype or results.was_interrupted)
    report = selftest_report.as_json(info, results) | {"torch": check_torch(device) if is_whole else {}}
    if as_json:
        output.print_json(report)
    else:
        for line in selftest_report.as_lines(report):
            output.print_line(line)
    if selftest_report.failure_count(report):
        raise SystemExit(1)
    if results.was_interrupted:
        raise SystemExit(output.INTERRUPTED)
    if not results.passed:
        raise click.ClickException("no case could be checked")
