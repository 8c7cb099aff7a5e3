"""transformers goes by fixed lists of devices: to load, compile and train a model, in pipelines, and in its caches."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from torch_bridge.device import state
from torch_bridge.device.aliases import is_ours, translated
from torch_bridge.integrations.disguise import Disguised, with_globals
from torch_bridge.integrations.loading import without_warm_up
from torch_bridge.ocl import devices, random, streams

_DECISION, _SETUP = "_valid_auto_compile_criteria", "_setup_devices"
_SAVE, _LOAD = "_save_rng_state", "_load_rng_state"
_KERNELS_DEVICE = "_kernels_device"


def adapt_generation(generation: ModuleType) -> None:
    """`generate` compiles wherever it would on CUDA: with a static cache, unless `disable_compile` is set."""
    original = getattr(generation.GenerationMixin, _DECISION)

    @functools.wraps(original)
    def should_compile(model: Any, *arguments: Any, **keywords: Any) -> Any:
        if model.device.type == state.DEVICE_TYPE:
            model = Disguised(model, device=torch.device("cuda"))
        return original(model, *arguments, **keywords)

    setattr(generation.GenerationMixin, _DECISION, should_compile)


def adapt_loading(modeling: ModuleType) -> None:
    if original := getattr(modeling.PreTrainedModel, "set_use_kernels", None):
        modeling.PreTrainedModel.set_use_kernels = _without_hub_kernels(original)
    if original := getattr(modeling.PreTrainedModel, "reset_kernels", None):
        modeling.PreTrainedModel.reset_kernels = _as_on_the_cpu(original)
    if original := getattr(modeling, "caching_allocator_warmup", None):
        vars(modeling)["caching_allocator_warmup"] = without_warm_up(original)


def _without_hub_kernels(original: Callable[..., Any]) -> Callable[..., Any]:
    """The hub has none for the device. `from_pretrained` would raise, where it should keep torch's layers."""
    signature = inspect.signature(original)

    @functools.wraps(original)
    def set_use_kernels(model: Any, use_kernels: Any, *arguments: Any, **keywords: Any) -> Any:
        given = signature.bind(model, use_kernels, *arguments, **keywords).arguments
        if use_kernels and given.get("kernel_config") is None:  # a user's own kernels are not dropped in silence
            places = {*(given.get("device_map") or {}).values(), *(each.device for each in model.parameters())}
            use_kernels = not any(map(is_ours, places))
        return original(model, use_kernels, *arguments, **keywords)

    return set_use_kernels


def _as_on_the_cpu(original: Callable[..., Any]) -> Callable[..., Any]:
    """A model that got the hub's kernels on the CPU drops them here. That too asks for a device of the hub's list."""

    @functools.wraps(original)
    def reset_kernels(model: Any) -> Any:
        noted = vars(model).get(_KERNELS_DEVICE)
        if not is_ours(noted or model.device):
            return original(model)
        vars(model)[_KERNELS_DEVICE] = torch.device("cpu")
        try:
            return original(model)
        finally:
            vars(model)[_KERNELS_DEVICE] = noted

    return reset_kernels


def adapt_caches(caches: ModuleType) -> None:
    """An offloaded cache asks `torch.cuda` for the stream of its keys' device."""
    original = caches.Cache.update
    on_device = with_globals(original, torch=Disguised(torch, cuda=streams))

    @functools.wraps(original)
    def update(self: Any, key_states: torch.Tensor, *arguments: Any, **keywords: Any) -> Any:
        is_offloaded = self.offloading and key_states.device.type == state.DEVICE_TYPE
        return (on_device if is_offloaded else original)(self, key_states, *arguments, **keywords)

    caches.Cache.update = update


def adapt_pipelines(pipelines: ModuleType) -> None:
    """An index, or no device at all, means the accelerator."""
    original = pipelines.Pipeline.__init__
    signature = inspect.signature(original)

    @functools.wraps(original)
    def init(self: Any, *arguments: Any, **keywords: Any) -> None:
        call = signature.bind(self, *arguments, **keywords)
        device, mapped = call.arguments.get("device"), getattr(call.arguments["model"], "hf_device_map", None)
        if mapped is None and (device is None or is_ours(device)) and devices.is_available():
            call.arguments["device"] = _with_index(device)
        original(*call.args, **call.kwargs)
        if mapped and is_ours(first := next(iter(mapped.values()))):
            self.device = _with_index(first)

    pipelines.Pipeline.__init__ = init


def _with_index(device: Any) -> torch.device:
    return torch.device(state.DEVICE_TYPE, state.index_of(translated(device)))


def adapt_training_arguments(training: ModuleType) -> None:
    """The batches must go where Accelerate puts the model."""
    setup = vars(training.TrainingArguments)[_SETUP]
    original, has_bfloat16 = setup.func, training.is_torch_bf16_gpu_available

    @functools.wraps(original)
    def choose_device(self: Any) -> Any:
        device = original(self)
        if not (self.distributed_state and is_ours(self.distributed_state.device)):
            return device
        vars(self)["_n_gpu"] = 1
        return _with_index(self.distributed_state.device)

    setup.func = choose_device
    vars(training)["is_torch_bf16_gpu_available"] = lambda: devices.is_available() or has_bfloat16()


def adapt_trainer(training: ModuleType) -> None:
    """A checkpoint gets the device's random state too, so that a resumed run draws the same dropout."""
    save, load = getattr(training.Trainer, _SAVE), getattr(training.Trainer, _LOAD)

    def path_in(folder: str, trainer: Any) -> Path:
        return Path(folder, f"rng_state_{state.DEVICE_TYPE}_{trainer.args.process_index}.pth")

    @functools.wraps(save)
    def save_state(self: Any, output_dir: str) -> None:
        save(self, output_dir)
        if is_ours(self.args.device):
            torch.save(random.get_rng_state(), path_in(output_dir, self))

    @functools.wraps(load)
    def load_state(self: Any, checkpoint: str | None) -> None:
        load(self, checkpoint)
        if checkpoint is not None and is_ours(self.args.device) and (path := path_in(checkpoint, self)).is_file():
            random.set_rng_state(torch.load(path, weights_only=True))

    setattr(training.Trainer, _SAVE, save_state)
    setattr(training.Trainer, _LOAD, load_state)
