"""Turning source into programs, once for each text."""

import contextlib
import hashlib
import threading

import pyopencl as cl
from pyopencl._cl import _Program  # cl.Program adds options, warnings and a cache of its own

from clgen.errors import BuildError, DeviceLimitError, ProblemError
from clgen.ir.byte_counts import format_bytes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.plan import Launch, Plan, Source
from clgen.runtime.driver import disk_cache, forking, ptx, quirks, unknown_processors
from clgen.runtime.driver.build_log import describe_failure
from clgen.runtime.driver.kernel_objects import create_kernel


class Builder:
    def __init__(self, context: cl.Context, device: cl.Device, info: DeviceInfo) -> None:
        unknown_processors.name_processor(device)
        self._context = context
        self._device = device
        self._info = info
        self._options = quirks.build_options(device, info)
        self._caches_binaries = not quirks.keeps_own_build_cache(info)
        self._programs: dict[str, _Program] = {}
        self._refusals: dict[str, str] = {}
        self._fitting: set[tuple[str, int, int]] = set()
        self._locks: dict[str, threading.Lock] = {}  # one for each text, so that different ones build side by side

    def has(self, source: Source) -> bool:
        """Whether this process has built the kernel, or failed to."""
        return source.text in self._programs or source.text in self._refusals

    def build(self, source: Source) -> _Program:
        """Several threads may build at once."""
        forking.enter_driver()
        if source.text not in self._programs:
            with self._locks.setdefault(source.text, threading.Lock()):
                if source.text in self._refusals:  # each new shape of a problem asks again
                    raise BuildError(self._refusals[source.text])
                if source.text not in self._programs:
                    try:
                        self._programs[source.text] = self._load(source) or self._compile(source)
                    except BuildError as error:
                        self._refusals[source.text] = str(error)
                        raise
        return self._programs[source.text]

    def check(self, plan: Plan) -> None:
        """Builds the plan's kernels, and raises unless the device can launch them."""
        for launch in plan.launches:
            key = launch.source.text, launch.group_size, len(launch.arguments)
            if key not in self._fitting and all(launch.groups):
                self._check_launch(launch, self.kernel(launch))
                self._fitting.add(key)

    def kernel(self, launch: Launch) -> cl.Kernel:
        """A new kernel object, with arguments of its own."""
        program, source = self.build(launch.source), launch.source
        try:
            return create_kernel(program, source.kernel_name)
        except cl.Error as error:
            raise self._failure(source, f"the program has no usable kernel of this name ({error})") from None

    def _check_launch(self, launch: Launch, kernel: cl.Kernel) -> None:
        info, name = self._info, launch.source.kernel_name
        if launch.group_size > (limit := quirks.kernel_group_limit(kernel, self._device, info)):
            raise DeviceLimitError(
                f"The kernel {name} needs work-groups of {launch.group_size}, "
                f"but its work-group limit on {info.name} is {limit}"
            )
        if (local_memory := quirks.kernel_local_memory(kernel, self._device, info)) > info.local_memory:
            raise DeviceLimitError(
                f"The kernel {name} needs {format_bytes(local_memory)} of local memory, "
                f"but {info.name} has {format_bytes(info.local_memory)}"
            )
        if (count := launch.parameter_count) != kernel.num_args:
            raise ProblemError(f"The kernel {name} has {kernel.num_args} parameters, but its launch gives {count}")

    def _load(self, source: Source) -> _Program | None:
        if self._caches_binaries and (binary := disk_cache.load_binary(self._key(source))):
            with contextlib.suppress(cl.Error):  # a driver may refuse its own binary; the source still builds
                program = _Program(self._context, [self._device], [binary])
                program._build(self._options_for(source))
                return program
        return None

    def _compile(self, source: Source) -> _Program:
        try:
            program = _Program(self._context, source.text)
        except cl.Error as error:
            raise self._failure(source, str(error)) from None
        try:
            program._build(self._options_for(source))
        except cl.Error as error:
            raise self._failure(source, self._log(program) or str(error)) from None
        if ptx.is_unfinished(source.text):
            program = self._finish(source, program)
        if self._caches_binaries:
            with contextlib.suppress(cl.Error):
                disk_cache.store_binary(self._key(source), _binary(program))
        return program

    def _finish(self, source: Source, program: _Program) -> _Program:
        try:
            program = _Program(self._context, [self._device], [ptx.finish(_binary(program))])
            program._build(self._options_for(source))
        except (ValueError, cl.Error) as error:
            raise self._failure(source, f"{error}\n{self._log(program)}") from None
        return program

    def _options_for(self, source: Source) -> bytes:
        return " ".join([self._options, *quirks.source_options(source.text)]).encode()

    def _log(self, program: _Program) -> str:
        try:
            return str(program.get_build_info(self._device, cl.program_build_info.LOG)).strip()
        except (cl.Error, UnicodeDecodeError):
            return ""

    def _key(self, source: Source) -> str:
        info = self._info
        parts = (info.name, info.platform, self._device.platform.version, info.driver, self._options, source.text)
        return hashlib.sha256("\0".join(parts).encode()).hexdigest()

    def _failure(self, source: Source, log: str) -> BuildError:
        path = disk_cache.save_source(self._key(source), source.text)
        return BuildError(describe_failure(self._info.name, source, log, path))


def _binary(program: _Program) -> bytes:
    binaries: list[bytes] = program.get_info(cl.program_info.BINARIES)  # type: ignore[assignment]
    return binaries[0]
