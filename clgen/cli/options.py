"""Options that several commands share."""

import click

from clgen.runtime.driver.discovery import find_device
from clgen.selection.keys import device_key
from tuning_db import DeviceKey

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, and nothing else, on standard output.")
one_device = click.option(
    "--device", type=int, default=0, show_default=True, metavar="N", help="A row of `clgen devices`."
)


def _device_key(context: click.Context, option: click.Parameter, index: int | None) -> DeviceKey | None:
    return None if index is None else device_key(find_device(index)[0])


device_filter = click.option(
    "--device", type=int, metavar="N", callback=_device_key, help="Only this row of `clgen devices`."
)


def names(context: click.Context, option: click.Parameter, text: str | None) -> list[str]:
    """A callback that splits a list such as "gemm, conv". An option that was left out gives no names."""
    if text is None:
        return []
    found = list(dict.fromkeys(text.replace(",", " ").split()))
    if not found:
        raise click.BadParameter("give at least one name")
    return found
