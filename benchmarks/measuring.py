"""A child process of `against_peer.py`: prepares some cases, and times them when it is told to."""

import importlib
import statistics
import tempfile
import time
import uuid
from collections import Counter
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch
from cases import CASES, MODELS, Setup
from timing import seconds_per_call

import clgen
from clgen.runtime import open_device
from tuning_db import shipped_results

SAMPLES = 4096
WARMING_CALLS = 2


def serve(
    connection: Connection, names: Sequence[str], setup: Setup, variant: str | None, rounds: int, is_crowded: bool
) -> None:
    """Sends the name of each case that it turns to, so that a crash has a culprit, and after the last all results."""
    if is_crowded and setup.device != "cpu":
        torch.set_num_threads(2)
    if setup.device.startswith("ocl"):
        _configure_clgen(variant, is_crowded)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = setup.mode == "tf32"
    torch.backends.cudnn.benchmark = True
    cases = {name: _Case(name, setup) for name in names}

    def for_all(step: Callable[..., None], *arguments: Any) -> None:
        for name, case in cases.items():
            connection.send(name)
            case.attempt(step, *arguments)
        connection.send({name: case.result for name, case in cases.items()})

    for_all(_Case.prepare)
    while connection.recv():  # the parent ends this process once all are timed, because its end keeps the driver busy
        for_all(_Case.measure, rounds)


def _configure_clgen(variant: str | None, is_crowded: bool) -> None:
    clgen.config.fallback = "error"
    if is_crowded and clgen.config.builders is None:
        clgen.config.builders = 1  # by default, each process would start one for almost every core
    if variant == "python":
        clgen.config.native = "0"
    if variant == "portable":
        clgen.config.matrix_units = "none"
    if variant == "mma":
        clgen.config.matrix_units = "mma"
    if variant == "untuned":
        shipped_results.FOLDER = clgen.config.database_path = Path(tempfile.gettempdir(), f"absent-{uuid.uuid4()}")
    importlib.import_module("torch_bridge")


def _sample(tensor: torch.Tensor) -> list[float]:
    tensor = tensor.detach().cpu()
    values = (torch.view_as_real(tensor) if tensor.is_complex() else tensor).flatten()
    return values[torch.randint(len(values), (SAMPLES,), generator=torch.Generator().manual_seed(0))].tolist()


class _Case:
    """Makes the same calls on every device, because some cases take new inputs with each."""

    def __init__(self, name: str, setup: Setup) -> None:
        self._name, self._setup = name, setup
        self._backend = getattr(torch, torch.device(setup.device).type)
        self.result: dict[str, Any] = {"times": []}

    def attempt(self, step: Callable[..., None], *arguments: Any) -> None:
        try:
            if "error" not in self.result:
                step(self, *arguments)
        except Exception as error:
            self.result["error"] = " ".join(f"{type(error).__name__}: {error}".split())[:300]

    def prepare(self) -> None:
        torch.manual_seed(0)
        self._run = CASES[self._name].prepare(self._setup)
        began = time.perf_counter()
        checked = self._run.check()
        self.result["values"] = [_sample(each) for each in (checked if isinstance(checked, tuple) else [checked])]
        del checked
        self._run.call()  # a step's check leaves out the optimizer
        self._backend.synchronize()
        self.result["first_seconds"] = time.perf_counter() - began
        for _ in range(WARMING_CALLS):
            self._run.call()
        self._backend.synchronize()
        if self._setup.device.startswith("ocl") and self._name in MODELS:
            self._trace_call()
        else:
            self._run.call()
        self._backend.synchronize()
        if self._setup.device != "cpu":
            self._backend.empty_cache()  # the others may need what cuDNN's trials have left there
            self._backend.reset_peak_memory_stats()

    def _trace_call(self) -> None:
        with open_device(0).trace() as launches:
            self._run.call()
        by_kernel = Counter[str]()
        for launch in launches:
            by_kernel[launch.kernel_name.removeprefix("clgen_")] += launch.duration_us / 1e3
        self.result |= {"kernel_ms": by_kernel.total(), "launches": len(launches), "kernels": by_kernel}

    def measure(self, rounds: int) -> None:
        self._round()
        self.result["times"] += [1e3 * self._round() for _ in range(rounds)]
        self.result["ms"] = statistics.median(self.result["times"])
        if self._setup.device != "cpu":
            self.result["peak_bytes"] = self._backend.max_memory_allocated()

    def _round(self) -> float:
        self._run.rewind()
        return seconds_per_call(self._run.call, self._backend.synchronize, self._run.repeats)
