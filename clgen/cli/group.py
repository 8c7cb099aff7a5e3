"""The commands under one name, and the one place where errors and warnings become plain messages."""

import warnings
from typing import Any

import click

from clgen.cli.bench import bench
from clgen.cli.devices import devices
from clgen.cli.export import export
from clgen.cli.import_ import import_
from clgen.cli.render import render
from clgen.cli.report import report
from clgen.cli.run import run
from clgen.cli.selftest import selftest
from clgen.cli.show import show
from clgen.cli.tune import tune
from clgen.errors import ClgenError
from tuning_db import DatabaseError, FormatError


class _Group(click.Group):
    def invoke(self, context: click.Context) -> Any:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            try:
                return super().invoke(context)
            except BrokenPipeError:
                raise  # click ends quietly
            except (ClgenError, DatabaseError, FormatError, OSError) as error:
                raise click.ClickException(str(error)) from None


def _show_warning(message: Warning | str, *details: Any, **more: Any) -> None:
    click.echo(f"Warning: {message}", err=True)


@click.group(
    cls=_Group,
    commands=[devices, run, tune, show, selftest, bench, report, render, export, import_],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="clgen-torch")
def clgen() -> None:
    """Generate OpenCL kernels, tune them on your device, and keep the best."""
