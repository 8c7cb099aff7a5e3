"""`clgen show`."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import click

from clgen.cli import options, output
from clgen.cli.winners import gained, print_winners, winner_as_json
from clgen.config import config
from clgen.kernels.space import spelled
from tuning_db import Database, DeviceKey, ProblemKey, Status, Tally, Winner


@click.command()
@options.device_filter
@click.option("--settings", "lists_settings", is_flag=True, help="List each winner's settings in place of its times.")
@options.as_json
def show(device: DeviceKey | None, lists_settings: bool, as_json: bool) -> None:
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
            winners = database.winners(stored)
            (_print_settings if lists_settings else print_winners)(winners)
            _print_failures(database, stored)
            if winners:
                click.echo()
                output.print_line(gained(winners))


def _print_settings(winners: Sequence[Winner]) -> None:
    rows = [
        (f"{it.problem.family} {it.problem.dtype} {it.problem.description}", spelled(it.settings)) for it in winners
    ]
    output.print_table(("Problem", "Settings"), rows)


def _failures(database: Database, device: DeviceKey) -> list[Tally]:
    tallies = (tally for tally in database.tallies(device) if tally.latest.status.is_failure)
    return sorted(tallies, key=lambda tally: tally.problem)


def _as_json(database: Database, device: DeviceKey) -> list[dict[str, Any]]:
    failures: defaultdict[ProblemKey, dict[Status, int]] = defaultdict(dict)
    for tally in _failures(database, device):
        failures[tally.problem][tally.latest.status] = tally.count
    return [winner_as_json(winner, failures[winner.problem]) for winner in database.winners(device)]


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
