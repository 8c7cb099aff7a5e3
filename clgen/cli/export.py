"""`clgen export`."""

import click

from clgen.cli import options, output
from clgen.config import config
from tuning_db import Database, DeviceKey, export_results


@click.command()
@click.argument("file")
@options.device_filter
@click.option("--winners-only", is_flag=True, help="Leave out the single measurements and the roofline.")
def export(file: str, device: DeviceKey | None, winners_only: bool) -> None:
    """Write the stored results to FILE, as text."""
    with Database(config.database_path) as database:
        count = export_results(database, file, device=device, winners_only=winners_only)
    output.print_line(f"Entries written to {file}: {count:,}", stderr=True)
