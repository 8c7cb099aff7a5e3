"""What a building process does. Its results reach the parent through the build cache, or the driver's own."""

from clgen.ir.plan import Source
from clgen.runtime import open_device


class Service:
    def open(self, device_index: int) -> None:
        self._device = open_device(device_index)

    def build(self, source: Source) -> None:
        self._device.builder.build(source)
