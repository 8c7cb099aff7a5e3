"""Runs a problem on sample data and compares what the kernels wrote with the reference."""

from collections.abc import Callable, Sequence

import numpy as np

from clgen.ir import dtypes
from clgen.ir.expressions.evaluation import convert, widen
from clgen.ir.layout import Array, Operand
from clgen.kernels.contract import Problem, Sample
from clgen.runtime import Device, Executable

GUARD_BYTES = 1024
POISON = 0xFF  # NaN in every float type, so an element that is read but was never written spreads
INTEGER_POISON = 0xA5  # all ones would be -1, which is often the right answer
# Inputs have another NaN, or a kernel that runs past both ends would write the poison that is there already.
INPUT_POISON = 0x7FF9

# From an output's index, its values and the plan's rounding, marks the elements that may miss the tolerance.
Excuse = Callable[[int, Array, float], Array]


class GuardedBuffer:
    """An operand in device memory, with poison in its gaps and on both sides."""

    def __init__(self, device: Device, operand: Operand, values: Array | None, is_input: bool = False) -> None:
        self._device, self.operand = device, operand
        self.start = GUARD_BYTES + (0 if operand.aligned else operand.dtype.itemsize)
        self.poison = POISON if operand.dtype.is_inexact else INTEGER_POISON
        self.image = np.full(self.start + operand.span * operand.dtype.itemsize + GUARD_BYTES, self.poison, np.uint8)
        if is_input:
            self.image[: len(self.image) // 2 * 2].view(np.uint16)[:] = INPUT_POISON
        if values is not None:
            self.elements(self.image)[...] = convert(values, operand.dtype)
        self.allocation = device.allocate(self.image.nbytes)
        self.address = self.allocation.address + self.start
        self.restore()

    def elements(self, image: Array) -> Array:
        return self.operand.view(image[self.start : len(image) - GUARD_BYTES].view(self.operand.dtype.numpy))

    def restore(self) -> None:
        self._device.write(self.allocation.address, self.image)

    def download(self) -> Array:
        image = np.empty_like(self.image)
        self._device.read(self.allocation.address, image)
        return image


class Trial:
    """One problem's data on the device, ready to check any number of executables."""

    def __init__(self, device: Device, problem: Problem, sample: Sample | None = None, seed: int = 0) -> None:
        sample = sample or problem.sample(np.random.default_rng(seed))
        self.problem, self.scalars = problem, tuple(sample.scalars)
        self.inputs = [
            GuardedBuffer(device, *pair, is_input=True) for pair in zip(problem.inputs, sample.inputs, strict=True)
        ]
        self.outputs = [
            GuardedBuffer(device, operand, sample.updated.get(index)) for index, operand in enumerate(problem.outputs)
        ]
        self.addresses = [buffer.address for buffer in (*self.inputs, *self.outputs)]
        # Where a view overlaps itself, memory holds only the last value written, so the sample is read back.
        self.sample = Sample(
            [buffer.elements(buffer.image) for buffer in self.inputs],
            self.scalars,
            {index: self.outputs[index].elements(self.outputs[index].image) for index in sample.updated},
        )
        self._expected: list[Array] | None = None

    @property
    def expected(self) -> list[Array]:
        if self._expected is None:
            with np.errstate(all="ignore"):
                results = self.problem.reference(self.sample)
            self._expected = [
                np.broadcast_to(convert(values, operand.dtype), operand.shape)
                for values, operand in zip(results, self.problem.outputs, strict=True)
            ]
        return self._expected

    def run(self, executable: Executable) -> list[Array]:
        """The outputs of one call."""
        return [buffer.elements(image) for buffer, image in zip(self.outputs, self._images(executable), strict=True)]

    def check(self, executable: Executable, excuse: Excuse | None = None) -> str | None:
        """What is wrong with one call's effects, or None."""
        for index, (buffer, image) in enumerate(zip(self.outputs, self._images(executable), strict=True)):
            if fault := self._difference(index, buffer.elements(image), executable.plan.rounding, excuse):
                return f"output {index} {fault}"
            buffer.elements(image)[...] = buffer.elements(buffer.image)
            if not np.array_equal(image, buffer.image):
                return f"memory outside output {index} was written"
        for index, buffer in enumerate(self.inputs):
            if not np.array_equal(buffer.download(), buffer.image):
                buffer.restore()
                return f"input {index}, or the memory around it, was written"
        return None

    def tolerance(self, index: int, rounding: float = 0.0) -> tuple[float, float]:
        """Relative and absolute: a rounding to the output's dtype, and the roundings on the way there."""
        dtype, expected = self.problem.outputs[index].dtype, self.expected[index]
        if not dtype.is_inexact:
            return 0.0, 0.0
        magnitudes = np.abs(convert(expected, dtype.compute))
        largest = float(np.max(magnitudes, where=np.isfinite(magnitudes), initial=0))
        coarsest = max(operand.dtype.compute.epsilon for operand in (*self.problem.inputs, *self.problem.outputs))
        subnormal_step = 2.0**-24 if dtype is dtypes.float16 else 0.0
        return dtype.epsilon, (self.problem.roundings * coarsest + rounding) * largest + subnormal_step

    def misses(self, index: int, actual: Array, rounding: float) -> Array:
        """Marks the elements of an inexact output that lie outside its tolerance."""
        compute = self.problem.outputs[index].dtype.compute
        with np.errstate(all="ignore"):
            actual, expected = convert(actual, compute), convert(self.expected[index], compute)
            missed: Array = ~np.isclose(actual, expected, *self.tolerance(index, rounding), equal_nan=True)
        return missed

    def _images(self, executable: Executable) -> Sequence[Array]:
        for buffer in self.outputs:
            buffer.restore()
        executable(self.addresses, self.scalars)
        return [buffer.download() for buffer in self.outputs]

    def _difference(self, index: int, actual: Array, rounding: float, excuse: Excuse | None) -> str | None:
        dtype, expected = self.problem.outputs[index].dtype, self.expected[index]
        if dtype.is_inexact:
            wrong = self.misses(index, actual, rounding)
            if excuse and wrong.any():
                wrong &= ~excuse(index, actual, rounding)
        else:  # as bytes, a bool that still holds poison differs from True
            wrong = (actual.view(np.uint8) if dtype.kind == "bool" else actual) != expected
        if not wrong.any():
            return None
        first = tuple(map(int, np.unravel_index(np.argmax(wrong), np.shape(wrong))))
        return (
            f"is wrong in {np.count_nonzero(wrong)} of {np.size(wrong)} elements; "
            f"at {first} it is {widen(actual)[first]}, not {widen(expected)[first]}"
        )
