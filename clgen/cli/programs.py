"""Finds the program that a user names on the command line."""

import os
import shutil
import sys

import click


def start_of(program: str) -> list[str]:
    """The first words of the command that runs a Python script, or else any other program."""
    # This environment's commands come first, whether or not it is activated.
    found = shutil.which(program, path=os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()]))
    found = found or shutil.which(os.path.abspath(program))
    is_script = os.path.isfile(program) and (program.endswith(".py") or not found)
    if is_script or os.path.isfile(os.path.join(program, "__main__.py")):
        return [sys.executable, program]
    if not found:
        raise click.UsageError(f"{program!r} is neither a script nor a command")
    return [found]
