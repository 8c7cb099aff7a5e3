"""`clgen import`."""

import reprlib

import click

from clgen.cli import output
from clgen.config import config
from clgen.custom.problem import CustomProblem
from clgen.kernels import FAMILY_NAMES
from tuning_db import Database, DeviceKey, ProblemKey, import_results


def _problems(database: Database) -> set[tuple[DeviceKey, ProblemKey]]:
    return {(device, problem) for device in database.devices() for problem in database.problems(device)}


@click.command("import")
@click.argument("file")
def import_(file: str) -> None:
    """Add the results in an exported FILE. A stored winner gives way only to a faster one."""
    with Database(config.database_path) as database:
        before = _problems(database)
        count = import_results(database, file)
        added = {problem.family for _, problem in _problems(database) - before}
    output.print_line(f"New entries from {file}: {count:,}", stderr=True)
    if unknown := sorted(added - {*FAMILY_NAMES, CustomProblem.family}):
        output.print_line(
            f"Warning: this clgen has no kernel families {reprlib.repr(unknown)}. Their results are kept, but unused. "
            "Is the file from a newer clgen?",
            stderr=True,
        )
