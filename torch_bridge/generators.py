"""The name under which pickles from earlier releases hold a generator of the device."""

from torch_bridge.device.generators import Generator

__all__ = ["Generator"]
