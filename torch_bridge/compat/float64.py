"""torch's helpers that pass through float64, which many GPUs lack. Their results stay the same."""

import functools
from typing import Any

import torch
from torch import _tensor_str

from torch_bridge.device import state
from torch_bridge.integrations.disguise import Disguised
from torch_bridge.integrations.importing import when_imported


def install() -> None:
    widen = _tensor_str.tensor_totype
    # It only chooses a format, from values that are about to be read anyway.
    vars(_tensor_str)["tensor_totype"] = lambda it: widen(it.cpu() if it.device.type == state.DEVICE_TYPE else it)
    _unscale_in_float32(torch.amp.GradScaler)
    when_imported("torch.distributed.fsdp.sharded_grad_scaler", lambda it: _unscale_in_float32(it.ShardedGradScaler))


def _unscale_in_float32(scaler: Any) -> None:
    """It takes the scale's reciprocal in float64 for fear of inexact division, which the device does not have."""
    original = scaler.unscale_

    @functools.wraps(original)
    def unscale_(self: Any, optimizer: Any) -> None:
        scale = getattr(self, "_scale", None)
        if scale is None or scale.device.type != state.DEVICE_TYPE or state.device().info.has_float64:
            return original(self, optimizer)  # type: ignore[no-any-return]
        self._scale = Disguised(scale, double=lambda: scale)
        try:
            original(self, optimizer)
        finally:
            self._scale = scale

    scaler.unscale_ = unscale_
