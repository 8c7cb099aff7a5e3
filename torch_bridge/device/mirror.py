"""Host copies of a call's device tensors, which overlap just as the originals do, and the way back."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import torch

from clgen.ir.layout import ALIGNMENT
from torch_bridge.compat import private
from torch_bridge.device import state, tensors, transfers


@dataclass
class _Region:
    """A range of device addresses, and the tensors that lie in it."""

    start: int
    end: int
    members: list[torch.Tensor] = field(default_factory=list)


def _regions(device_tensors: Iterable[torch.Tensor]) -> list[_Region]:
    regions: list[_Region] = []
    for tensor in sorted(device_tensors, key=torch.Tensor.data_ptr):
        start = tensor.data_ptr()
        if not regions or start >= regions[-1].end:
            regions.append(_Region(start, start))
        regions[-1].end = max(regions[-1].end, start + tensors.span_bytes(tensor))
        regions[-1].members.append(tensor)
    return regions


def _placement(host: torch.Tensor) -> tuple[object, ...]:
    return private.identity(host.untyped_storage()), host.storage_offset(), host.shape, host.stride()


class Mirror:
    def __init__(self, device_tensors: Iterable[torch.Tensor]) -> None:
        self._hosts: dict[int, torch.Tensor] = {}  # by the id of the original
        self._originals: dict[int, torch.Tensor] = {}  # by the id of the host copy
        self._placements: dict[int, tuple[object, ...]] = {}  # likewise
        self._contents: list[tuple[int, torch.Tensor, np.ndarray]] = []  # address, bytes now, bytes at first
        for region in _regions({id(tensor): tensor for tensor in device_tensors}.values()):
            self._download(region)

    def _download(self, region: _Region) -> None:
        padding = region.start % ALIGNMENT  # so that members of any dtype start at a whole element
        memory = torch.empty(padding + region.end - region.start, dtype=torch.uint8, device="cpu")
        content = memory[padding:]
        array = transfers.host_bytes(content)
        state.device().read(region.start, array)
        self._contents.append((region.start, content, array.copy()))
        for tensor in region.members:
            offset = (padding + tensor.data_ptr() - region.start) // tensor.itemsize
            host = torch.empty(0, dtype=tensor.dtype, device="cpu")
            host.set_(memory.untyped_storage(), offset, tensor.shape, tensor.stride())
            self._hosts[id(tensor)] = tensors.copy_bits(host, tensor)
            self._originals[id(host)] = tensor
            self._placements[id(host)] = _placement(host)

    def on_host(self, tensor: torch.Tensor) -> torch.Tensor:
        return self._hosts.get(id(tensor), tensor)

    def on_device(self, host: torch.Tensor) -> torch.Tensor:
        """The tensor that `host` mirrors or, if it mirrors none, a new one with its values and strides."""
        if id(host) in self._originals:
            return self._originals[id(host)]
        if host.is_mkldnn or host.is_quantized or host.is_nested:
            raise NotImplementedError("ocl has no quantized or oneDNN tensors, and nested ones must be jagged")
        if host.layout != torch.strided:
            return host.to(state.torch_device())
        tensor = tensors.empty_strided(host.shape, host.stride(), host.dtype)
        transfers.from_host(tensor, host)
        return tensors.copy_bits(tensor, host)

    def write_back(self) -> None:
        """Repeats on the device whatever has happened to the host copies.

        Changes are found by comparing, because schemas hide some: batch norm's running statistics, for one.
        """
        for address, content, before in self._contents:
            if not np.array_equal(after := transfers.host_bytes(content), before):
                state.device().write(address, after)
        for host in self._hosts.values():
            tensor = self._originals[id(host)]
            if _placement(host) != self._placements[id(host)]:
                transfers.from_host(tensors.resize(tensor, host.shape, host.stride()), host)
            tensors.copy_bits(tensor, host)
