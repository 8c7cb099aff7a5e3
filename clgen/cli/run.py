"""`clgen run`."""

import importlib.metadata
import os
import signal
import subprocess
import sys

import click

from clgen.cli.programs import start_of
from clgen.errors import UnsupportedError


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("-m", "is_module", is_flag=True, help="PROGRAM is a module, as for python -m.")
@click.argument("program")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def run(is_module: bool, program: str, arguments: tuple[str, ...]) -> None:
    """Run a program written for CUDA on ocl, with no edit.

    PROGRAM is a Python script, or a command such as torchrun. The processes that it starts are covered too.
    """
    _check_hook()
    command = [*([sys.executable, "-m", program] if is_module else start_of(program)), *arguments]
    variables = {**os.environ, "CLGEN_EMULATE_CUDA": "1"}
    if os.name == "posix":
        os.execve(command[0], command, variables)  # so signals and the exit status are the program's own
    signal.signal(signal.SIGINT, lambda *details: None)  # the console tells the program too
    sys.exit(subprocess.call(command, env=variables))


def _check_hook() -> None:
    """Without it the program would run, and quietly choose the CPU."""
    if os.environ.get("TORCH_DEVICE_BACKEND_AUTOLOAD", "1") != "1":
        raise UnsupportedError(
            "TORCH_DEVICE_BACKEND_AUTOLOAD stops torch from loading clgen. Unset it, or start the program with "
            "`import torch, torch_bridge; torch.ocl.emulate_cuda()`."
        )
    if not importlib.metadata.entry_points(group="torch.backends", name="clgen"):
        raise UnsupportedError("clgen's hook into torch is not installed. Install the package again with pip.")
