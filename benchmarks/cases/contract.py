"""What a case is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor


@dataclass(frozen=True)
class Setup:
    device: str
    mode: str | None  # None for a case that has a type of its own
    backend: str | None = None  # of torch.compile

    def compiled(self, function: Any, cuda_graphs: bool = False) -> Any:
        if not self.backend:
            return function
        mode = "reduce-overhead" if cuda_graphs and self.backend == "inductor" else None
        return torch.compile(function, backend=self.backend, mode=mode)

    def autocast(self) -> torch.autocast:
        return torch.autocast(torch.device(self.device).type, torch.bfloat16, enabled=self.mode == "bfloat16")


@dataclass(frozen=True)
class Run:
    """`check` gives values that must agree between devices, and `call` is timed `repeats` times in a row.

    `rewind` comes before each such round, and is not timed.
    """

    check: Callable[[], Tensor | tuple[Tensor, ...]]
    call: Callable[[], object]
    repeats: int = 1
    rewind: Callable[[], object] = lambda: None


@dataclass(frozen=True)
class Case:
    prepare: Callable[[Setup], Run]
    dtype: torch.dtype | None = None  # if there is one, the case runs once and in this type, whatever the modes
    compiles: bool = True

    def precision(self, mode: str | None) -> str:
        """The mode that its results are listed under."""
        return mode or str(self.dtype).removeprefix("torch.")
