"""`clgen devices`."""

import importlib.util
import json
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import click

from clgen.children.process import child_environment
from clgen.cli import options, output
from clgen.ir.byte_counts import format_bytes
from clgen.runtime import list_devices
from clgen.runtime.driver.discovery import find_device


@click.command()
@options.as_json
def devices(as_json: bool) -> None:
    """List the OpenCL devices, GPUs first, and say which front launches torch's operators."""
    found, (front, reason) = list_devices(), _front()
    if as_json:
        output.print_json([asdict(info) | {"front": front, "front_reason": reason} for info in found])
    if not found:
        find_device(0)  # raises the error that says what to install
    if not as_json:
        rows = [(d.index, d.name, d.type, format_bytes(d.global_memory), d.platform, d.driver) for d in found]
        output.print_table(("Index", "Name", "Type", "Memory", "Platform", "Driver"), rows, ("Index", "Memory"))
        click.echo(f"torch_bridge uses the {'native' if front == 'native' else 'Python'} front: {reason}")


def _front() -> list[str]:
    """The bridge's own script answers, since clgen imports nothing of the bridge."""
    bridge = importlib.util.find_spec("torch_bridge")
    assert bridge and bridge.origin
    script = Path(bridge.origin).with_name("native") / "build.py"
    answer: list[str] = json.loads(subprocess.check_output([sys.executable, "-P", script], env=child_environment()))
    return answer
