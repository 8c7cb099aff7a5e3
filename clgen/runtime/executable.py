"""A single plan as a function, for callers that have no list of commands: the tuner, the self-test, users' kernels."""

from collections.abc import Sequence
from typing import Any

from clgen.errors import ProblemError
from clgen.ir.plan import Plan, Scalar
from clgen.runtime.commands import Command
from clgen.runtime.memory import Memory
from clgen.runtime.queue import Queue


class Executable:
    """Call it with an address for each input, then for each output, and with the scalars."""

    def __init__(self, plan: Plan, memory: Memory, queue: Queue) -> None:
        self.plan, self._queue = plan, queue
        self._command = Command(plan, label=lambda: plan.label)
        self._allocators = list(map(memory.allocator, plan.scratch_bytes))
        arguments = (argument for launch in plan.launches for argument in launch.arguments)
        self._packers = {argument.index: argument.pack for argument in arguments if isinstance(argument, Scalar)}

    def __call__(self, addresses: Sequence[int], scalars: Sequence[Any] = ()) -> None:
        """Enqueues the launches and returns without waiting for them."""
        self._run(self._queue.launch, addresses, scalars)
        self._queue.hand_over()

    def time(self, addresses: Sequence[int], scalars: Sequence[Any] = ()) -> float:
        """Runs once and waits. Returns the device's microseconds from the first start to the last end."""
        return float(self._run(self._queue.time, addresses, scalars))

    def _run(self, launch: Any, addresses: Sequence[int], scalars: Sequence[Any]) -> Any:
        if max(self._packers, default=-1) >= len(scalars):
            name = self.plan.launches[0].source.kernel_name
            raise ProblemError(f"The kernel {name} needs more than {len(scalars)} scalars")
        values = [self._packers[at](value) if at in self._packers else b"" for at, value in enumerate(scalars)]
        scratch = [allocate() for allocate in self._allocators]
        return launch(self._command, [*addresses, *(allocation.address for allocation in scratch)], values)
