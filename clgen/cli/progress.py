"""Shows a tuning run on standard error: a line for each result, and a bar on a terminal."""

from typing import Self

import rich.progress

from clgen.cli import output
from clgen.tuner import Progress, Report
from tuning_db import Status, Winner

HEARTBEAT_SECONDS = 15


def summary(reports: list[Report]) -> str:
    trials = sum(sum(report.trials.values()) for report in reports)
    failed = {status: sum(report.failures.get(status, 0) for report in reports) for status in Status}
    kinds = ", ".join(f"{count} {status}" for status, count in failed.items() if count)
    done = sum(report.winner is not None for report in reports)
    return f"{done} of {len(reports)} problems have a result, {trials} candidates tried" + (kinds and f" ({kinds})")


class ProgressDisplay:
    """Call it with each `Progress`. `reports` holds the latest, also after an interruption."""

    def __init__(self) -> None:
        self.reports: list[Report] = []
        self._console = output.console(stderr=True)
        self._bar = rich.progress.Progress(
            rich.progress.BarColumn(20),
            rich.progress.TextColumn("{task.description}", markup=False),
            console=self._console,
            auto_refresh=False,
            transient=True,
        )
        self._task = self._bar.add_task("")
        self._shown: dict[int, Winner | None] = {}
        self._last_line = 0.0

    def __enter__(self) -> Self:
        if self._console.is_interactive:
            self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._console.is_interactive:
            self._bar.stop()

    def __call__(self, progress: Progress) -> None:
        self.reports = progress.reports
        for index, report in enumerate(progress.reports):
            winner = report.winner
            if self._shown.setdefault(index, winner) != winner and winner:
                self._shown[index] = winner
                gain = f" -> {winner.best_us:,.1f} µs" if winner.best_us < winner.default_us else ""
                self._line(progress, f"{report.problem.title()}: default {winner.default_us:,.1f} µs{gain}")
        if self._console.is_interactive:
            text = f"{max(progress.budget - progress.elapsed, 0):.0f} s left, {summary(progress.reports)}"
            self._bar.update(self._task, total=progress.budget, completed=progress.elapsed, description=text)
            self._bar.refresh()
        elif progress.elapsed - self._last_line > HEARTBEAT_SECONDS:
            self._line(progress, summary(progress.reports))

    def _line(self, progress: Progress, text: str) -> None:
        self._last_line = progress.elapsed
        self._console.print(f"[{progress.elapsed:4.0f} s] {output.printable(text)}", soft_wrap=True)
