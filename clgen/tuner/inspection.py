"""Checks candidates without moving their operands: poison is restored, and results are compared, on the device."""

import functools
from dataclasses import dataclass

import numpy as np

from clgen.ir import dtypes
from clgen.ir.layout import Array, ceil_div
from clgen.ir.plan import Plan
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.sizing import group_size_up_to
from clgen.runtime import Allocation, Device, Executable
from clgen.selection.trial import GuardedBuffer, Trial
from clgen.tuner.conditioning import Conditioning


@dataclass(frozen=True)
class _Watched:
    """A buffer, with what it must hold before and after a call, guards and gaps included."""

    name: str
    buffer: GuardedBuffer
    after_image: Array
    before: Allocation
    after: Allocation
    output: int | None

    @property
    def is_output(self) -> bool:
        return self.output is not None


class Inspector:
    """Gives the verdicts of `Trial.check` at the speed of device memory, but for ill-conditioned elements."""

    def __init__(self, device: Device, trial: Trial) -> None:
        self._device, self._trial, self._conditioning = device, trial, Conditioning(trial)
        self._watched = [self._watch(f"output {index}", buffer, index) for index, buffer in enumerate(trial.outputs)]
        self._watched += [self._watch(f"input {index}", buffer, None) for index, buffer in enumerate(trial.inputs)]
        self._findings = device.allocate(8 * len(self._watched))
        self._comparisons = functools.cache(self._prepare)
        self._comparisons(0.0)
        self._upload()

    def check(self, executable: Executable) -> str | None:
        """What is wrong with one call's effects, or None."""
        for watched in self._watched:
            self._device.copy(watched.buffer.allocation.address, watched.before.address, watched.after_image.nbytes)
        executable(self._trial.addresses, self._trial.scalars)
        comparisons = self._comparisons(executable.plan.rounding)
        if not self._compare(comparisons).any():
            return None
        self._upload()  # a wild write may have hit the copies, and later candidates must not be blamed for it
        if not (findings := self._compare(comparisons)).any():
            return "memory far outside the operands was written"
        for watched, finding in zip(self._watched, findings, strict=True):
            if finding:
                self._accept_excused(watched, executable.plan.rounding)
        for watched, finding in zip(self._watched, self._compare(comparisons), strict=True):
            if finding:
                return self._describe(watched, int(finding) - 1)
        return None

    def _accept_excused(self, watched: _Watched, rounding: float) -> None:
        """Expects from now on what ill-conditioned elements came to, so that later checks stay on the device."""
        if watched.output is not None and watched.buffer.operand.dtype.is_inexact:
            actual, image = watched.buffer.elements(watched.buffer.download()), watched.after_image
            excused = self._conditioning.excused(watched.output, actual, rounding)
            watched.buffer.elements(image)[...] = np.where(excused, actual, self._trial.expected[watched.output])
            self._device.write(watched.after.address, image)

    def _watch(self, name: str, buffer: GuardedBuffer, output: int | None) -> _Watched:
        image = buffer.image
        before = after = self._device.allocate(image.nbytes)
        if output is not None:
            image = image.copy()
            buffer.elements(image)[...] = self._trial.expected[output]
            after = self._device.allocate(image.nbytes)
        return _Watched(name, buffer, image, before, after, output)

    def _prepare(self, rounding: float) -> list[Executable]:
        def tolerance(output: int | None) -> tuple[float, float] | None:
            return None if output is None else self._trial.tolerance(output, rounding)

        return [self._device.prepare(self._plan(each.buffer, tolerance(each.output))) for each in self._watched]

    def _plan(self, buffer: GuardedBuffer, tolerance: tuple[float, float] | None) -> Plan:
        dtype = buffer.operand.dtype.real
        bits, count = dtypes.by_name(f"uint{8 * dtype.itemsize}"), buffer.image.nbytes // dtype.itemsize
        kernel = KernelBuilder("compare", self._device.info, (), count)
        kernel.input("actual", 0, bits)
        kernel.input("expected", 1, bits)
        kernel.output("finding", 2, dtypes.int64)
        kernel.size("count", count)
        if dtype.is_inexact:
            kernel.constant("is_exact", tolerance is None, dtypes.int32)
            for name, value in zip(("relative", "absolute"), tolerance or (0, 0), strict=True):
                kernel.constant(name, value, dtype)
        group_size = group_size_up_to(self._device.info, 256)
        return Plan(
            (kernel.launch("tuner/compare.mako", ceil_div(count, group_size), group_size, dtype=dtype, bits=bits),)
        )

    def _upload(self) -> None:
        for watched in self._watched:
            self._device.write(watched.before.address, watched.buffer.image)
            if watched.is_output:
                self._device.write(watched.after.address, watched.after_image)

    def _compare(self, comparisons: list[Executable]) -> Array:
        findings = np.zeros(len(self._watched), np.int64)
        self._device.write(self._findings.address, findings)
        for index, watched in enumerate(self._watched):
            finding = self._findings.address + index * findings.itemsize
            comparisons[index]([watched.buffer.allocation.address, watched.after.address, finding])
        self._device.read(self._findings.address, findings)
        return findings

    def _describe(self, watched: _Watched, position: int) -> str:
        if not watched.is_output:
            return f"{watched.name}, or the memory around it, was written"
        dtype = watched.buffer.operand.dtype
        start = position * dtype.real.itemsize // dtype.itemsize * dtype.itemsize
        expected = watched.after_image[start : start + dtype.itemsize]
        if (expected == watched.buffer.poison).all():
            return f"memory outside {watched.name} was written"
        actual = np.empty(1, dtype.numpy)
        self._device.read(watched.buffer.allocation.address + start, actual)
        offset = (start - watched.buffer.start) // dtype.itemsize
        return f"{watched.name} is wrong: at offset {offset} it is {actual[0]}, not {expected.view(dtype.numpy)[0]}"
