"""Times a model's first step on `ocl:0`, in new processes: with empty build caches, and then with warm ones.

python benchmarks/first_step.py resnet50
"""

import argparse
import importlib
import multiprocessing
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
from cases import MODELS, Setup
from timing import seconds_per_call

# NVIDIA's driver and PoCL keep caches of their own.
CACHE_VARIABLES = ("CLGEN_CACHE_DIR", "CUDA_CACHE_PATH", "POCL_CACHE_DIR")


def first_step_seconds(name: str) -> float:
    bridge = importlib.import_module("torch_bridge")
    torch.manual_seed(0)
    case = MODELS[name]
    run = case.prepare(Setup("ocl:0", None if case.dtype else "float32"))
    return seconds_per_call(run.call, bridge.synchronize)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("--rounds", type=int, default=3, help="of warm starts")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update({name: str(Path(folder, name)) for name in CACHE_VARIABLES}, CLGEN_FALLBACK="error")
        for label in ["cold"] + ["warm"] * arguments.rounds:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                print(f"{label}: {pool.submit(first_step_seconds, arguments.model).result():.1f} s", flush=True)


if __name__ == "__main__":
    main()
