"""`clgen devices`."""

from dataclasses import asdict

import click

from clgen.cli import options, output
from clgen.runtime import list_devices
from clgen.runtime.driver.discovery import find_device
from clgen.runtime.memory import format_bytes


@click.command()
@options.as_json
def devices(as_json: bool) -> None:
    """List the OpenCL devices, GPUs first."""
    found = list_devices()
    if as_json:
        output.print_json([asdict(info) for info in found])
    if not found:
        find_device(0)  # raises the error that says what to install
    if not as_json:
        rows = [(d.index, d.name, d.type, format_bytes(d.global_memory), d.platform, d.driver) for d in found]
        output.print_table(("Index", "Name", "Type", "Memory", "Platform", "Driver"), rows, ("Index", "Memory"))
