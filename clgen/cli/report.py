"""`clgen report`."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import click

from clgen.cli import options, output
from clgen.config import config
from clgen.errors import ClgenError
from clgen.report import measure_roofline, render_page
from clgen.runtime import list_devices, open_device
from clgen.selection.keys import device_key
from tuning_db import Database, DatabaseError, DeviceKey


@click.command()
@click.option(
    "-o",
    "--output",
    "file",
    required=True,
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    help="The page to write.",
)
@options.device_filter
@click.option("--remeasure", is_flag=True, help="Measure the roofline again, even if one is stored.")
def report(file: Path, device: DeviceKey | None, remeasure: bool) -> None:
    """Write the stored results as one self-contained HTML page."""
    with Database(config.database_path) as database:
        if database.owns(file):
            raise click.BadParameter("that is the tuning database", param_hint="--output")
        if not file.parent.is_dir():
            raise click.BadParameter(f"there is no folder {file.parent}", param_hint="--output")
        devices = [stored for stored in database.devices() if device in (None, stored)]
        wanting = [stored for stored in devices if remeasure or database.roofline(stored) is None]
        page = render_page(database, devices, _measure(database, wanting) if wanting else {})
    file.write_text(page, encoding="utf-8")
    output.print_line(f"Wrote {file}", stderr=True)


def _measure(database: Database, devices: Sequence[DeviceKey]) -> dict[DeviceKey, str]:
    """Stores the peaks of the devices that are present. Returns why each of the others has none."""
    present = {device_key(info): info for info in reversed(list_devices())}
    reasons = {}
    for device in devices:
        if device not in present:
            reasons[device] = "Run clgen report on a machine that has this device and driver."
            continue
        try:
            database.require_writable()
            output.print_line(f"Measuring the roofline of {device.name}", stderr=True)
            database.store_roofline(device, *measure_roofline(open_device(present[device].index)))
        except (ClgenError, DatabaseError) as error:
            warnings.warn(f"The roofline was not measured: {error}", RuntimeWarning, stacklevel=1)
            # A page gets shared, and these messages name the user's folders.
            is_writable = not isinstance(error, DatabaseError)
            reasons[device] = (
                "The kernels that measure them failed." if is_writable else "The database is not writable."
            )
    return reasons
