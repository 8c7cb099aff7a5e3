"""`torch.profiler` sees the device. torch takes device times only from tracers that are linked into it."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.profiler import ProfilerActivity

from torch_bridge.device import state
from torch_bridge.device.aliases import translated
from torch_bridge.profiling import torch_profiler
from torch_bridge.profiling.collecting import Notes

_Profile: Any = torch.autograd.profiler.profile


def _replacing(name: str) -> Callable[[Callable[..., Any]], None]:
    """The replacement serves profiles of the device, and gets the original, bound, as its first argument."""

    def replace(replacement: Callable[..., Any]) -> None:
        original = getattr(_Profile, name)

        @functools.wraps(original)
        def method(self: Any, *arguments: Any, **keywords: Any) -> Any:
            if getattr(self, "use_device", None) != state.DEVICE_TYPE:
                return original(self, *arguments, **keywords)
            return replacement(functools.partial(original, self), self, *arguments, **keywords)

        setattr(_Profile, name, method)

    return replace


def _start(original: Callable[[], None], self: Any) -> None:
    original()
    notes, stack = self.notes, self.listening = Notes(), contextlib.ExitStack()
    stack.enter_context(state.once_open(lambda device: stack.enter_context(device.queue.listen(notes.leave))))


def _stop(original: Callable[..., Any], self: Any, *exception: Any) -> Any:
    with getattr(self, "listening", contextlib.nullcontext()):
        return original(*exception)


def _parse(original: Callable[..., Any], self: Any, *arguments: Any, **keywords: Any) -> Any:
    return torch_profiler.with_device_events(original(*arguments, **keywords), self.notes)


def _export(original: Callable[..., Any], self: Any, path: Any, *arguments: Any, **keywords: Any) -> None:
    original(path, *arguments, **keywords)
    torch_profiler.add_device_track(path, self.notes)


def install() -> None:
    construct = _Profile.__init__

    @functools.wraps(construct)
    def init(self: Any, *arguments: Any, **keywords: Any) -> None:
        if translated("cuda" if keywords.get("use_cuda") else keywords.get("use_device")) != state.DEVICE_TYPE:
            return construct(self, *arguments, **keywords)  # type: ignore[no-any-return]
        keywords.pop("use_cuda", None)  # which torch 2.14 no longer has
        construct(self, *arguments, **keywords | {"use_device": None, "use_cpu": True})
        self.use_device = state.DEVICE_TYPE

    _Profile.__init__ = init
    for name, replacement in {
        "_start_trace": _start,
        "__exit__": _stop,
        "_parse_kineto_results": _parse,
        "export_chrome_trace": _export,
    }.items():
        _replacing(name)(replacement)  # type: ignore[arg-type]
    for module in (torch.profiler, torch.profiler.profiler):
        vars(module)["supported_activities"] = lambda: {ProfilerActivity.CPU, ProfilerActivity.PrivateUse1}
