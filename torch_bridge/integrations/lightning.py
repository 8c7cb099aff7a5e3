"""An accelerator for Lightning's Trainer and for Fabric, in each of the packages that they come in.

Their registry makes the name "ocl" valid. But the choices for "auto" and "gpu", a single device's strategy and the
device of mixed precision all go by fixed lists.
"""

import functools
import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch

from torch_bridge.device.aliases import translated
from torch_bridge.device.state import DEVICE_TYPE
from torch_bridge.integrations.disguise import with_globals
from torch_bridge.ocl import devices, memory


class _Accelerator:
    """Gets each package's base class from `_accelerator_class`."""

    package: str

    def __reduce__(self) -> tuple[Any, ...]:
        return _accelerator, (self.package,)  # for ddp_spawn

    def setup_device(self, device: torch.device) -> None:
        devices.set_device(device)

    def teardown(self) -> None:
        memory.empty_cache()

    def get_device_stats(self, device: Any) -> dict[str, Any]:
        return dict(memory.memory_stats(device))

    @staticmethod
    def parse_devices(wanted: Any) -> list[int]:
        """A count, -1 for all, or indices; any of them may be text."""
        if isinstance(wanted, str):
            wanted = [int(each) for each in wanted.split(",") if each.strip()] if "," in wanted else int(wanted)
        indices = list(range(devices.peer_count() if wanted == -1 else wanted) if isinstance(wanted, int) else wanted)
        if not indices or len(set(indices)) < len(indices) or not set(indices) <= set(range(devices.device_count())):
            raise ValueError(f"devices={wanted!r} does not name distinct ones of the {devices.device_count()} on ocl")
        return indices

    @staticmethod
    def get_parallel_devices(indices: list[int]) -> list[torch.device]:
        return [torch.device(DEVICE_TYPE, index) for index in indices]

    @staticmethod
    def name() -> str:
        return DEVICE_TYPE

    auto_device_count, is_available = staticmethod(devices.peer_count), staticmethod(devices.is_available)


@functools.cache
def _accelerator_class(package: str) -> type:
    base = importlib.import_module(f"{package}.accelerators").Accelerator
    return type("OpenCLAccelerator", (_Accelerator, base), {"package": package})


def _accelerator(package: str) -> Any:
    return _accelerator_class(package)()


def _wrap(owner: Any, name: str, method: Callable[..., Any]) -> None:
    """`method` gets the original as its first argument."""
    original = getattr(owner, name)
    setattr(owner, name, functools.wraps(original)(lambda *given, **named: method(original, *given, **named)))


def _prefer_the_device(original: Callable[[], str], connector: Any) -> str:
    return DEVICE_TYPE if devices.is_available() else original()


def _set_accelerator(original: Callable[..., None], connector: Any) -> None:
    vars(connector)["_accelerator_flag"] = translated(vars(connector)["_accelerator_flag"])
    original(connector)


def _ddp_device_ids(original: Callable[..., Any], strategy: Any) -> Any:
    """With any, it would ask for a stream of CUDA's. Lightning moves the inputs itself."""
    return None if strategy.root_device.type == DEVICE_TYPE else original(strategy)


def _adapt(package: ModuleType, module: ModuleType, connector: type, registry: Any, ddp_method: str) -> None:
    def choose_strategy(original: Callable[..., Any], self: Any) -> Any:
        strategy = original(self)
        if isinstance(self.accelerator, _Accelerator) and isinstance(strategy, module.SingleDeviceStrategy):
            return type(strategy)(device=vars(self)["_parallel_devices"][0])
        return strategy

    def mixed_precision(precision: str, device: str) -> Any:
        return precision_class(precision, DEVICE_TYPE)

    def choose_precision(original: Callable[..., Any], self: Any) -> Any:
        is_ours = isinstance(self.accelerator, _Accelerator)
        return (with_globals(original, MixedPrecision=mixed_precision) if is_ours else original)(self)

    precision_class = module.MixedPrecision
    registry.register(DEVICE_TYPE, _accelerator_class(package.__name__), description="OpenCL devices, through clgen")
    _wrap(connector, "_choose_auto_accelerator", _prefer_the_device)
    _wrap(connector, "_choose_gpu_accelerator_backend", _prefer_the_device)
    _wrap(connector, "_set_parallel_devices_and_init_accelerator", _set_accelerator)
    _wrap(connector, "_choose_strategy", choose_strategy)
    _wrap(connector, "_check_and_init_precision", choose_precision)
    _wrap(package.strategies.DDPStrategy, ddp_method, _ddp_device_ids)


def adapt_fabric(fabric: ModuleType) -> None:
    module = fabric.connector
    _adapt(fabric, module, vars(module)["_Connector"], module.ACCELERATOR_REGISTRY, "_determine_ddp_device_ids")


def adapt_trainer(library: ModuleType) -> None:
    def log_device(original: Callable[..., None], trainer: Any) -> None:
        if isinstance(trainer.accelerator, _Accelerator):  # or else it would say that no GPU is used
            name = devices.get_device_name(trainer.strategy.root_device)
            library.utilities.rank_zero_info(f"GPU available: True (ocl, {name}), used: True")
        else:
            original(trainer)

    module = library.trainer.connectors.accelerator_connector
    connector = vars(module)["_AcceleratorConnector"]
    _adapt(library, module, connector, module.AcceleratorRegistry, "determine_ddp_device_ids")
    _wrap(library.trainer.setup, "_log_device_info", log_device)
