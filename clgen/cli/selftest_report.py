"""A self-test's results as JSON, and as the text that a user pastes into a bug report."""

import platform
import textwrap
from collections import Counter
from importlib import metadata
from typing import Any

from clgen.ir.device_info import DeviceInfo
from clgen.kernels.space import spelled
from clgen.selftest import Failure, Results

MOST_ROWS = 12
PACKAGES = ("clgen-torch", "pyopencl", "numpy")


def as_json(info: DeviceInfo, results: Results) -> dict[str, Any]:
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


def _failure_as_json(info: DeviceInfo, failure: Failure) -> dict[str, Any]:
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


def as_lines(report: dict[str, Any]) -> list[str]:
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


def failure_count(report: dict[str, Any]) -> int:
    return len(report["failures"]) + sum(map(bool, report["torch"].values()))


def _verdict(report: dict[str, Any]) -> str:
    failed, left, total = failure_count(report), report["not_reached"], sum(it["cases"] for it in report["stages"])
    word = "FAILED" if failed else "Nothing was checked" if not report["passed"] else "Passed" + " in part" * bool(left)
    counts = (
        f"{report['passed']} passed, {failed} failed, {len(report['skipped'])} skipped in {report['seconds']:.0f} s"
    )
    covered = f"That covers {total - left} of {total} cases ({100 * (total - left) // max(total, 1)}%)"
    return f"{word}: {counts}. {covered}{'; --budget inf runs them all' * bool(left)}."
