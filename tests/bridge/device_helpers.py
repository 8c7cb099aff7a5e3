"""Helpers for the tests of the device layer. Moving tensors with them builds no kernel."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

from torch_bridge.device import tensors, transfers


def upload(host):
    tensor = tensors.empty_strided(host.shape, host.stride(), host.dtype)
    transfers.from_host(tensor, host)
    return tensor


def values(tensor):
    assert tensor.device.type == "ocl"
    return transfers.to_host(tensor).tolist()


def run_program(code, **variables):
    """Runs code in a new process, in which it must succeed."""
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=os.environ | variables,
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
