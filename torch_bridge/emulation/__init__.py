"""Runs programs written for CUDA: its names lead to the device. Operators are untouched, so they cost what they did."""

import os

import torch

from clgen.config import config
from torch_bridge.device import aliases
from torch_bridge.emulation import arguments, extensions, legacy_types, namespace, tensors


def emulate_cuda() -> None:
    """From now on "cuda" and `torch.cuda` mean this device, also in processes that this one starts.

    It is what `clgen run` does, for a notebook. Call it before importing anything that asks whether there is CUDA.
    """
    if aliases.is_emulating_cuda:
        return
    config.follow_cuda_visible_devices()
    aliases.is_emulating_cuda = config.emulate_cuda = True
    os.environ["CLGEN_EMULATE_CUDA"] = "1"
    for part in (extensions, namespace, arguments, tensors, legacy_types):
        part.install()
    if torch.distributed.is_available():
        from torch_bridge.emulation import collectives

        collectives.install()
