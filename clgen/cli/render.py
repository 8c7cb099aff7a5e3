"""`clgen render`."""

import click

from clgen import kernels
from clgen.errors import ProblemError, UnsupportedError
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.targets import TARGETS


@click.command()
@click.argument("family_name", metavar="FAMILY")
@click.option("--op", help="The operator; by default the family's most typical.")
@click.option("--dtype", "dtype_name", default="float32", show_default=True, metavar="T", help="By torch's name.")
@click.option(
    "--target", type=click.Choice(list(TARGETS)), help="A chip, with its matrix units, for a typical large problem."
)
def render(family_name: str, op: str | None, dtype_name: str, target: str | None) -> None:
    """Print a family's OpenCL C, with the default settings for a modest GPU or a known chip. Needs no device."""
    family, dtype = kernels.family(family_name), dtypes.by_name(dtype_name)
    if dtype not in family.dtypes:
        raise UnsupportedError(
            f"{family.name} has no {dtype} kernels; choose from {', '.join(map(str, family.dtypes))}"
        )
    examples = family.examples(dtype)
    if op is not None and op not in examples:
        raise ProblemError(f"{family.name} has no operator {op!r} for {dtype}; choose from {', '.join(examples)}")
    device = TARGETS[target] if target else DeviceInfo()
    workloads = family.workloads(dtype, device) if target and not op else ()
    problem = workloads[0] if workloads else examples[op or next(iter(examples))]
    launches = problem.plan(problem.default(device), device).launches
    click.echo("\n".join(dict.fromkeys(launch.source.text for launch in launches)), nl=False)
