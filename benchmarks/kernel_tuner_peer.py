"""Runs Kernel Tuner's strategies on the recorded timings of `strategies.py`."""

import contextlib
import io
import json
import math
import random
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from clgen.tuner import replay as replaying
from clgen.tuner.strategies import key_of


def write_peer_cache(record: replaying.Record, knobs: dict[str, list[Any]], path: Path) -> None:
    """The record as a cache file of Kernel Tuner's, whose times are milliseconds."""
    entries = {}
    for key, time_us in record.times.items():
        settings = {knob: dict(key)[knob] for knob in knobs}
        entries[",".join(map(str, settings.values()))] = settings | {
            "time": "RuntimeFailedConfig" if time_us is None else time_us / 1000,
            **dict.fromkeys(("compile_time", "verification_time", "benchmark_time"), 0),
        }
    head = {"device_name": "record", "kernel_name": "gemm", "tune_params_keys": list(knobs), "tune_params": knobs}
    path.write_text(json.dumps(head | {"cache": entries}))


def peer_best(
    record: replaying.Record, knobs: dict[str, list[Any]], cache: Path, strategy: str, evaluations: int, seed: int
) -> float:
    import kernel_tuner

    allowed = {tuple(dict(key)[knob] for knob in knobs) for key in record.times}

    def is_allowed(*values: Any) -> bool:
        is_named = isinstance(values[0], dict)  # it passes either, depending on the strategy
        return (tuple(values[0][knob] for knob in knobs) if is_named else values) in allowed

    random.seed(seed)
    np.random.seed(seed)
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        results, _ = kernel_tuner.tune_kernel(
            *("gemm", "__kernel void gemm() {}", 1, [], knobs),
            restrictions=is_allowed,
            lang="OpenCL",
            strategy=strategy,
            strategy_options={"max_fevals": evaluations},
            cache=str(cache),
            simulation_mode=True,
            quiet=True,
            seed=seed,
        )
    visited = dict.fromkeys(key_of({knob: result[knob] for knob in knobs}) for result in results if result)
    times = [record.times[key] or math.inf for key in visited if key in record.times]
    return min(times[:evaluations], default=math.inf)
