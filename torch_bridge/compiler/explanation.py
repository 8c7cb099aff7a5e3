"""Writes what each graph became to the file that `config.explain` names."""

from collections.abc import Mapping, Sequence

from clgen.config import config
from clgen.ir.byte_counts import format_bytes
from clgen.runtime.commands import CommandList
from torch_bridge.compiler.collection import Collected
from torch_bridge.compiler.operations import Operation


def note_eager(graph: str, reasons: Mapping[Operation, str]) -> None:
    _write([f"== {graph}: {operation.name} runs eagerly: {reason}" for operation, reason in reasons.items()])


def note_compiled(graph: str, collected: Collected, commands: CommandList) -> None:
    if not config.explain or not collected.steps:
        return
    steps = [command for command in commands.commands if command.problem]
    plans = [command.future() if command.future else command.plan for command in steps]
    workspace_bytes = sum(buffer for buffer in commands.buffers if isinstance(buffer, int))
    lines = [
        f"== {graph}: {len(collected.steps)} steps became {len(steps)}, in "
        f"{sum(len(plan.launches) for plan in plans)} launches, with {format_bytes(workspace_bytes)} of workspace"
    ]
    sources: dict[str, int] = {}
    for step, plan in zip(steps, plans, strict=True):
        numbers = [sources.setdefault(launch.source.text, len(sources)) for launch in plan.launches]
        lines += step.operator, f"    {step.label()}; source {', '.join(map(str, dict.fromkeys(numbers)))}"
    _write(lines + [f"\n-- source {number}\n{text}" for text, number in sources.items()])


def _write(lines: Sequence[str]) -> None:
    if path := config.explain:
        with path.open("a", encoding="utf-8") as file:
            file.write("\n".join(lines) + "\n")
