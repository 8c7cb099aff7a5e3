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

import clgen
from clgen.runtime import open_device
from tuning_db import shipped_results

SAMPLES = 4096
WARMING_CALLS = 2


def serve(connection: Connection, names: Sequence[str], setup: Setup, kernels: str, rounds: int) -> None:
    if setup.device.startswith("ocl"):
        _choose_kernels(kernels)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = setup.mode == "tf32"
    torch.backends.cudnn.benchmark = True
    cases = {name: _Case(name, setup) for name in names}
    for case in cases.values():
        case.attempt(case.prepare)
    connection.send("ready")
    while True:  # the parent ends this process once all are timed, because its end keeps the driver busy
        connection.recv()
        for case in cases.values():
            case.attempt(case.measure, rounds)
        connection.send({name: case.result for name, case in cases.items()})


def _choose_kernels(kernels: str) -> None:
    clgen.config.fallback = "error"
    if kernels == "portable":
        clgen.config.matrix_units = "none"
    if kernels == "default":
        shipped_results.FOLDER = clgen.config.database_path = Path(tempfile.gettempdir(), f"absent-{uuid.uuid4()}")
    importlib.import_module("torch_bridge")


class _Case:
    def __init__(self, name: str, setup: Setup) -> None:
        self._name, self._setup = name, setup
        self._backend = getattr(torch, torch.device(setup.device).type)
        self.result: dict[str, Any] = {"times": []}

    def attempt(self, step: Callable[..., None], *arguments: Any) -> None:
        try:
            if "error" not in self.result:
                step(*arguments)
        except Exception as error:
            self.result["error"] = f"{type(error).__name__}: {error}"[:300]

    def prepare(self) -> None:
        torch.manual_seed(0)
        self._run = CASES[self._name](self._setup)
        began = time.perf_counter()
        values = self._run.check().cpu().flatten()
        self._run.call()  # a step's check leaves out the optimizer
        self._backend.synchronize()
        self.result["first_seconds"] = time.perf_counter() - began
        spread = torch.randint(len(values), (SAMPLES,), generator=torch.Generator().manual_seed(0))
        self.result["values"] = values[spread].tolist()
        for _ in range(WARMING_CALLS):
            self._run.call()
        self._backend.synchronize()
        if self._setup.device.startswith("ocl") and self._name in MODELS:
            with open_device(0).trace() as launches:
                self._run.call()
            by_kernel = Counter[str]()
            for launch in launches:
                by_kernel[launch.kernel_name.removeprefix("clgen_")] += launch.duration_us / 1e3
            self.result |= {"kernel_ms": by_kernel.total(), "launches": len(launches), "kernels": by_kernel}
        if self._setup.device != "cpu":
            self._backend.reset_peak_memory_stats()

    def measure(self, rounds: int) -> None:
        self._round()
        self.result["times"] += [1e3 * self._round() for _ in range(rounds)]
        self.result["ms"] = statistics.median(self.result["times"])
        if self._setup.device != "cpu":
            self.result["peak_bytes"] = self._backend.max_memory_allocated()

    def _round(self) -> float:
        self._backend.synchronize()
        began = time.perf_counter()
        for _ in range(self._run.repeats):
            self._run.call()
        self._backend.synchronize()
        return (time.perf_counter() - began) / self._run.repeats
