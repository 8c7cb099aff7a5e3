"""Who is told that there is CUDA.

A program must hear yes, or it would choose the CPU. torch, and the libraries that find the device by its own name,
would then load CUDA's binaries or write Triton, so they hear the truth.
"""

import functools
from collections.abc import Callable
from typing import Any

from torch_bridge.compat import cuda

_KNOW_THE_DEVICE = frozenset((
    "accelerate", "bitsandbytes", "diffusers", "kernels", "lightning", "lightning_fabric", "optimum", "peft",
    "pytorch_lightning", "sentence_transformers", "torch", "torch_bridge", "torchao", "torchvision", "transformers",
    "trl",
))  # fmt: skip
_LAUNCHER = "torch.distributed.run"  # counts the GPUs for --nproc-per-node


def is_program(module: str) -> bool:
    return module == _LAUNCHER or module.partition(".")[0] not in _KNOW_THE_DEVICE


def is_program_calling() -> bool:
    """About the caller of the function that asks."""
    return is_program(cuda.module_of(cuda.frame_at(2)))


def for_programs(answer: Callable[[], Any], truth: Callable[[], Any]) -> Callable[[], Any]:
    @functools.wraps(truth)
    def ask() -> Any:
        return answer() if is_program_calling() else truth()

    return ask
