"""`clgen show`."""

from collections import defaultdict
from typing import Any

import click

from clgen.cli import options, output
from clgen.config import config
from tuning_db import Database, DeviceKey, ProblemKey, Status, Tally


@click.command()
@options.device_filter
@options.as_json
def show(device: DeviceKey | None, as_json: bool) -> None:
    """Show the stored winners, and the candidates that failed."""
    with Database(config.database_path) as database:
        devices = [stored for stored in database.devices() if device in (None, stored)]
        if as_json:
            output.print_json([row for stored in devices for row in _as_json(database, stored)])
            return
        if not devices:
            subject = f" for {device.name}" if device else ""
            output.print_line(f"No results{subject} in {database.path}. Run `clgen tune` to get some.")
        for position, stored in enumerate(devices):
            if position:
                click.echo()
            output.print_line(f"{stored.name}, driver {stored.driver}")
            output.print_winners(database.winners(stored))
            _print_failures(database, stored)


def _failures(database: Database, device: DeviceKey) -> list[Tally]:
    tallies = (tally for tally in database.tallies(device) if tally.latest.status.is_failure)
    return sorted(tallies, key=lambda tally: tally.problem)


def _as_json(database: Database, device: DeviceKey) -> list[dict[str, Any]]:
    failures: defaultdict[ProblemKey, dict[Status, int]] = defaultdict(dict)
    for tally in _failures(database, device):
        failures[tally.problem][tally.latest.status] = tally.count
    return [output.winner_as_json(winner, failures[winner.problem]) for winner in database.winners(device)]


def _print_failures(database: Database, device: DeviceKey) -> None:
    kinds: defaultdict[tuple[str, Status], list[Tally]] = defaultdict(list)
    for tally in _failures(database, device):
        kinds[tally.problem.family, tally.latest.status].append(tally)
    if kinds:
        click.echo()
        rows = [
            (*kind, sum(tally.count for tally in tallies), " ".join(tallies[-1].latest.message.split())[:160])
            for kind, tallies in sorted(kinds.items())
        ]
        output.print_table(("Family", "Failure", "Candidates", "Example"), rows, ("Candidates",))
