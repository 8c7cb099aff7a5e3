"""Tables and JSON. Names come from drivers and imported files, so they are never read as markup or escape codes."""

import json
import os
from collections.abc import Iterable, Sequence

import click
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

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
