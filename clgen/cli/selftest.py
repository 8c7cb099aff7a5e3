"""`clgen selftest`."""

import platform
import textwrap
from collections import Counter
from importlib import metadata
from typing import Any

import click

from clgen import selftest as checks
from clgen.cli import options, output
from clgen.cli.progress import HEARTBEAT_SECONDS
from clgen.ir.device_info import DeviceInfo
from clgen.kernels.space import Settings, spelled
from clgen.runtime.driver.discovery import find_device
from clgen.selftest.with_torch import check_torch

MOST_ROWS = 12
PACKAGES = ("clgen-torch", "pyopencl", "numpy")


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
    report = _as_json(info, results) | {"torch": check_torch(device) if is_whole else {}}
    if as_json:
        output.print_json(report)
    else:
        for line in _lines(report):
            output.print_line(line)
    if _failure_count(report) or results.was_interrupted:
        raise SystemExit(1 if _failure_count(report) else output.INTERRUPTED)
    if not results.passed:
        raise click.ClickException("no case could be checked")


def _as_json(info: DeviceInfo, results: checks.Results) -> dict[str, Any]:
    return {
        "device": info.name,
        "platform": info.platform,
        "driver": info.driver,
        "has_float64": info.has_float64,
        "system": platform.platform(),
        "versions": {**{name: _version(name) for name in PACKAGES}, "python": platform.python_version()},
        "seconds": round(results.seconds, 1),
        "passed": results.passed,
        "failures": [_failure_as_json(info, failure) for failure in results.failures],
        "skipped": [{"case": skipped.case.name, "reason": skipped.reason} for skipped in results.skipped],
        "not_reached": len(results.cases) - len(results.reached),
        "dtypes_not_reached": results.dtypes_not_reached(),
        "stages": [{"name": name, "reached": done, "cases": total} for name, (done, total) in results.stages().items()],
    }


def _failure_as_json(info: DeviceInfo, failure: checks.Failure) -> dict[str, Any]:
    knobs = spelled(failure.settings, ",")
    return {
        "case": failure.case.name,
        "problem": failure.case.problem.describe(),
        "config": dict(failure.settings),
        "status": str(failure.status),
        "message": failure.message,
        "sequel": failure.sequel,
        "command": f"clgen selftest --device {info.index} --case {failure.case.name}"
        + (knobs and f" --settings {knobs}"),
    }


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:  # run from a checkout
        return "unknown"


def _lines(report: dict[str, Any]) -> list[str]:
    failures, skipped = report["failures"], report["skipped"]
    lines = [
        f"Device    {report['device']}" + ("" if report["has_float64"] else " (no float64)"),
        f"Driver    {report['platform']} {report['driver']}",
        f"System    {report['system']}",
        f"Versions  {', '.join(f'{name} {version}' for name, version in report['versions'].items())}",
        "",
        *(f"{stage['reached']:5} of {stage['cases']:<5} {stage['name']}" for stage in report["stages"]),
    ]
    for failure in failures[:MOST_ROWS]:
        lines += ["", f"{failure['status'].upper()}  {failure['case']}: {failure['problem']}"]
        details = textwrap.shorten(failure["message"], 400), failure["sequel"], f"Repeat: {failure['command']}"
        lines += [f"  {detail}" for detail in details if detail]
    if more := Counter(failure["case"].split("/")[0] for failure in failures[MOST_ROWS:]):
        lines += ["", f"More failures, which --json lists: {', '.join(f'{n} in {name}' for name, n in more.items())}"]
    lines.append("")
    lines += [f"Skipped {row['case']}: {textwrap.shorten(row['reason'], 200)}" for row in skipped[:MOST_ROWS]]
    for name, fault in report["torch"].items():
        lines.append(f"torch: {name.replace('_', ' ')}: {textwrap.shorten(fault, 400) or 'passed'}")
    return [*lines, _verdict(report)]


def _failure_count(report: dict[str, Any]) -> int:
    return len(report["failures"]) + sum(map(bool, report["torch"].values()))


def _verdict(report: dict[str, Any]) -> str:
    failed, left, total = _failure_count(report), report["not_reached"], sum(it["cases"] for it in report["stages"])
    word = "FAILED" if failed else "Nothing was checked" if not report["passed"] else "Passed" + " in part" * bool(left)
    counts = (
        f"{report['passed']} passed, {failed} failed, {len(report['skipped'])} skipped in {report['seconds']:.0f} s"
    )
    covered = f"That covers {total - left} of {total} cases ({100 * (total - left) // max(total, 1)}%)"
    return f"{word}: {counts}. {covered}{'; --budget inf runs them all' * bool(left)}."
