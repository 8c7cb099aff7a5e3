"""Turning source into programs, once for each text."""

import contextlib
import hashlib
import threading

import pyopencl as cl
from pyopencl._cl import _Program  # cl.Program adds options, warnings and a cache of its own

from clgen.errors import BuildError
from clgen.ir.device_info import DeviceInfo
from clgen.ir.plan import Source
from clgen.runtime import ptx
from clgen.runtime.driver import disk_cache, forking, quirks, unknown_processors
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
        self._locks: dict[str, threading.Lock] = {}  # one for each text, so that different ones build side by side

    def has(self, source: Source) -> bool:
        return source.text in self._programs

    def build(self, source: Source) -> _Program:
        forking.enter_driver()
        if source.text not in self._programs:
            with self._locks.setdefault(source.text, threading.Lock()):
                if source.text not in self._programs:
                    self._programs[source.text] = self._load(source) or self._compile(source)
        return self._programs[source.text]

    def kernel(self, source: Source) -> cl.Kernel:
        """A new kernel object, with arguments of its own."""
        program = self.build(source)
        try:
            return create_kernel(program, source.kernel_name)
        except cl.Error as error:
            raise self._failure(source, f"the program has no usable kernel of this name ({error})") from None

    def _load(self, source: Source) -> _Program | None:
        if self._caches_binaries and (binary := disk_cache.load_binary(self._key(source))):
            with contextlib.suppress(cl.Error):  # a driver may refuse its own binary; the source still builds
                program = _Program(self._context, [self._device], [binary])
                program._build(self._options.encode())
                return program
        return None

    def _compile(self, source: Source) -> _Program:
        try:
            program = _Program(self._context, source.text)
        except cl.Error as error:
            raise self._failure(source, str(error)) from None
        try:
            program._build(self._options.encode())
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
            program._build(self._options.encode())
        except (ValueError, cl.Error) as error:
            raise self._failure(source, f"{error}\n{self._log(program)}") from None
        return program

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
