"""Tables and JSON. Names come from drivers and imported files, so they are never read as markup or escape codes."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from statistics import geometric_mean
from typing import Any

import click
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tuning_db import Status, Winner

PIPE_WIDTH = 120  # of tables in a file or a pipe, unless COLUMNS says otherwise
INTERRUPTED = 130  # the exit status that shells give for Ctrl-C


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def console(stderr: bool = False) -> Console:
    made = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not made.is_terminal and "COLUMNS" not in os.environ:
        made.width = PIPE_WIDTH
    if hasattr(made.file, "reconfigure"):
        made.file.reconfigure(errors="replace")  # not every encoding has × and µ
    return made


def print_line(text: str, stderr: bool = False) -> None:
    console(stderr).print(printable(text), soft_wrap=True)


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], numeric: Sequence[str] = ()) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in headings:
        is_numeric = heading in numeric
        table.add_column(heading, justify="right" if is_numeric else "left", no_wrap=is_numeric, overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    console().print(table)


def print_winners(winners: Sequence[Winner]) -> None:
    rows = [
        (
            winner.problem.family,
            winner.problem.dtype,
            winner.problem.description,
            f"{winner.default_us:,.1f}",
            f"{winner.best_us:,.1f}",
            f"{winner.gain:.2f}×",
        )
        for winner in winners
    ]
    numeric = ("Default µs", "Tuned µs", "Gain")
    print_table(("Family", "Dtype", "Problem", *numeric), rows, numeric)


def gained(winners: Sequence[Winner]) -> str:
    gains = [winner.gain for winner in winners]
    return (
        f"{sum(gain > 1 for gain in gains)} of {len(gains)} problems are faster than by default: "
        f"{geometric_mean(gains):.2f}× in the geometric mean, and up to {max(gains):.2f}×."
    )


def winner_as_json(winner: Winner, failures: Mapping[Status, int]) -> dict[str, Any]:
    return {
        "device": winner.device.name,
        "driver": winner.device.driver,
        "family": winner.problem.family,
        "dtype": winner.problem.dtype,
        "problem": winner.problem.description,
        "config": dict(winner.settings),
        "default_us": winner.default_us,
        "best_us": winner.best_us,
        "failures": {str(status): count for status, count in failures.items()},
    }
