"""What torch calls at the end of its import. It is how `clgen run` reaches a program and all of its child processes.

Every program that imports torch loads this file, so it stands outside the packages and imports nothing unasked.
"""

import importlib
import os


def load() -> None:
    if os.environ.get("CLGEN_EMULATE_CUDA") and importlib.import_module("clgen").config.emulate_cuda:
        importlib.import_module("torch_bridge")
