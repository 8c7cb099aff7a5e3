"""The device's random state. The process has only one, whichever device is named: `fork_rng` names them all."""

from collections.abc import Iterable

import torch

from torch_bridge.device import generators
from torch_bridge.device.state import DeviceLike
from torch_bridge.ocl.devices import current_device, device_count


def manual_seed(seed: int) -> None:
    generators.default_generator.manual_seed(int(seed))


def manual_seed_all(seed: int) -> None:
    manual_seed(seed)


def seed() -> None:
    """Seeds from the operating system's entropy."""
    generators.default_generator.seed()


def seed_all() -> None:
    seed()


def initial_seed() -> int:
    return generators.default_generator.initial_seed()


def get_rng_state(device: DeviceLike = None) -> torch.Tensor:
    return generators.default_generator.get_state()


def set_rng_state(new_state: torch.Tensor, device: DeviceLike = None) -> None:
    generators.default_generator.set_state(new_state)


def get_rng_state_all() -> list[torch.Tensor]:
    return [get_rng_state() for _ in range(device_count())]


def set_rng_state_all(new_states: Iterable[torch.Tensor]) -> None:
    """Takes the current device's entry, or the first if the list comes from a machine with fewer devices."""
    if states := list(new_states):
        set_rng_state(states[current_device() if current_device() < len(states) else 0])
