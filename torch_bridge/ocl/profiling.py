"""Profiling a part of a program."""

import contextlib
import os
from types import EllipsisType

from torch_bridge.device import state
from torch_bridge.device.state import DeviceLike
from torch_bridge.profiling import files, table
from torch_bridge.profiling.collecting import collect
from torch_bridge.profiling.records import DeviceActivity, HostActivity

Path = str | os.PathLike[str]


class profile:
    """Times every kernel and transfer within a `with` block. Afterwards, `activities` lists them in order.

    With a `path`, they are also written there as CSV. `path=None` switches the block off, as in pytorch_dlprim.
    """

    def __init__(self, device: DeviceLike = None, path: Path | EllipsisType | None = ...) -> None:
        self.activities: list[DeviceActivity] = []
        self._on_host: list[HostActivity] = []
        self._device, self._path = device, path
        self._open = contextlib.ExitStack()

    def __enter__(self) -> "profile":
        if self._path is None:
            return self
        on_device: list[DeviceActivity] = []
        on_host: list[HostActivity] = []
        with contextlib.ExitStack() as stack:
            device = state.use(self._device)
            if self._path is not ...:
                # Opened now, so that a path that will not do is refused before the work.
                file = stack.enter_context(open(self._path, "w", encoding="utf-8", newline=""))
                stack.callback(files.write_csv, file, on_device)
            stack.enter_context(collect(device, on_device, on_host))
            self.activities, self._on_host, self._open = on_device, on_host, stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._open.close()

    def table(self, by: str = "kernel", row_limit: int | None = 30) -> str:
        """Device time for each "operator", "kernel" or "problem", the costliest first."""
        return table.table(self.activities, by, row_limit)

    def export_chrome_trace(self, path: Path) -> None:
        """Writes the host's calls and the device's work as a timeline, for Perfetto."""
        name = f"{state.torch_device()} {state.describe(None).name}"
        with open(path, "w", encoding="utf-8") as file:
            files.write_trace(file, name, self.activities, self._on_host)


def enable_profiling(device: DeviceLike = None) -> None:
    """For scripts from pytorch_dlprim. Only checks the device, since `profile` needs no preparation."""
    state.describe(device)
