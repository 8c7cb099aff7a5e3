"""The public face of a user's kernel: takes a call apart, and keeps what runs it."""

import inspect
import math
import os
import threading
import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Complex, Integral, Real
from typing import Any

import numpy as np

from clgen.custom import tuning
from clgen.custom.arrays import KINDS, ArrayKind, Results
from clgen.custom.definition import Definition
from clgen.custom.problem import CustomProblem
from clgen.custom.verification import verify
from clgen.errors import ClgenError, ProblemError, VerificationError
from clgen.ir.cache import BoundedCache
from clgen.ir.dtypes import DType
from clgen.runtime import Device, Executable
from clgen.selection import engine
from tuning_db import DatabaseError

CACHE_SIZE = 1024

_NUMBERS = {"float": (Real, "a real number"), "complex": (Complex, "a number")}


@dataclass(frozen=True)
class _Call:
    kind: ArrayKind
    device: Device
    arrays: list[Any]
    dtypes: tuple[DType, ...]
    scalars: tuple[Any, ...]


class Kernel:
    """An OpenCL kernel of your own, checked against a numpy reference, tuned on first use and cached.

    Call it on numpy arrays, pyopencl arrays or `ocl` tensors; it returns new arrays of the same kind. A template is
    code: trust it as you would a Python file. docs/custom-kernels.md is the manual.

    Args:
        signature: Such as "scale(float x[n], float factor) -> float y[n]". Its names are variables in the template.
        template: The kernel's body in OpenCL C, as a Mako template or the `Path` of one.
        reference: Computes the outputs from the arguments, with numpy.
        space: The values to try for each knob, the default first. `group_size` is the work-group size.
        constraints: Whether settings are valid. Gets the knobs, sizes and `device` that it names as parameters.
        global_size: The number of work-items, likewise. By default, one for each element of the first output.
        samples: Makes test data for inputs that cannot be just any numbers, from the sizes and a `generator`.
        flops: The arithmetic of one call, from the sizes, for `clgen report`.
        tolerance: The error allowed, as a share of the largest expected value.
        budget: Seconds to tune for on first use with each dtype. 0 only checks the default.
        device: The row of `clgen devices` that numpy arrays are sent to.
    """

    __signature__: inspect.Signature
    _budget: float
    _device: int
    _lock: threading.RLock

    def __init__(
        self,
        signature: str,
        template: str | os.PathLike[str],
        *,
        reference: Callable[..., Any],
        space: Mapping[str, Iterable[int | str]] | None = None,
        constraints: Callable[..., bool] | None = None,
        global_size: Callable[..., float | Sequence[float]] | None = None,
        samples: Mapping[str, Callable[..., Any]] | None = None,
        flops: Callable[..., int] | None = None,
        tolerance: float | None = None,
        budget: float = 10,
        device: int = 0,
    ) -> None:
        self._definition = Definition(
            signature, template, space or {}, reference, constraints, global_size, samples or {}, flops, tolerance
        )
        self._signature = self._definition.signature
        if not isinstance(budget, Real) or not 0 <= budget < math.inf:
            raise ProblemError(f"{self._signature.name}: the budget must be a number of seconds, not {budget!r}")
        self._budget, self._device = budget, device
        self.__signature__ = inspect.Signature(
            [inspect.Parameter(p.name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for p in self._signature.parameters]
        )
        self._lock = threading.RLock()
        self._prepared: BoundedCache[Hashable, tuple[Executable, Results]] = BoundedCache(CACHE_SIZE)
        self._verified: set[Hashable] = set()

    def __repr__(self) -> str:
        return f"<clgen.Kernel {self._signature}>"

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        """The output, or a tuple of several."""
        call = self._bind(arguments, keywords)
        key = call.device, call.dtypes, tuple(tuple(array.shape) for array in call.arrays)
        executable, results = self._prepared.get(key) or self._prepare(key, call)
        outputs = call.kind.run(call.device, lambda places: executable(places, call.scalars), call.arrays, results)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def tune(self, /, *arguments: Any, budget: float = 30, **keywords: Any) -> tuning.Tuning:
        """Searches for up to `budget` seconds at these arguments' dtypes and shapes, going on from earlier runs."""
        call = self._bind(arguments, keywords)
        problem, _ = self._problem(call)
        if problem.has_empty_array:
            raise ProblemError(f"{problem.describe()} cannot be tuned on empty arrays")
        with self._lock:
            self._verify(call.device, problem)
            try:
                return tuning.search(call.device, problem, budget)
            except DatabaseError as error:
                raise ClgenError(str(error)) from error
            finally:
                self._prepared.clear()

    def source(self, /, *arguments: Any, **keywords: Any) -> str:
        """The OpenCL C for these arguments, with the default settings. Builds and runs nothing."""
        call = self._bind(arguments, keywords)
        problem, info = self._problem(call)[0], call.device.info
        return "".join(launch.source.text for launch in problem.plan(problem.default(info), info).launches)

    def _bind(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> _Call:
        name, parameters = self._signature.name, self._signature.parameters
        if keywords or len(arguments) != len(parameters):
            try:
                arguments = self.__signature__.bind(*arguments, **keywords).args
            except TypeError as error:
                raise TypeError(f"{self._signature}: {error}") from None
        arrays, dtypes, scalars = [], [], []
        kind: ArrayKind | None = None
        for parameter, value in zip(parameters, arguments, strict=True):
            if parameter.dimensions is None:
                scalars.append(value.item() if isinstance(value, np.generic) else value)
                continue
            own = next((each for each in KINDS if each.includes(value)), None)
            if own is None or kind not in (None, own):
                wanted = f"{kind.name}, like the others" if kind else "numpy array, a pyopencl array or an ocl tensor"
                given = own.name if own else type(value).__name__
                raise ProblemError(f"{name}: {parameter.name} must be a {wanted}, not a {given}")
            try:
                dtypes.append(own.dtype(value))
            except ProblemError as error:
                raise ProblemError(f"{name}: {parameter.name} {error}") from None
            kind = own
            arrays.append(value)
        assert kind is not None
        types = self._signature.match_types(dtypes)
        for parameter, value in zip(self._signature.scalars, scalars, strict=True):
            _check_scalar(name, parameter.name, value, parameter.dtype(types))
        return _Call(kind, kind.device(arrays, self._device), arrays, tuple(dtypes), tuple(scalars))

    def _problem(self, call: _Call) -> tuple[CustomProblem, Results]:
        signature = self._signature
        types = signature.match_types(call.dtypes)
        extents = signature.match_shapes([array.shape for array in call.arrays])
        sizes = tuple(math.prod(extents[name]) for name in signature.size_names)
        results = [(output.dtype(types), output.shape(extents)) for output in signature.outputs]
        return CustomProblem(self._definition, tuple(types.values()), sizes, call.scalars), results

    def _prepare(self, key: Hashable, call: _Call) -> tuple[Executable, Results]:
        device, (problem, results) = call.device, self._problem(call)
        with self._lock:
            is_new = (device.info, problem.types) not in self._verified and not tuning.is_tuned(device, problem)
            # Empty arrays would pass any check.
            if is_new and not problem.has_empty_array:
                self._verify(device, problem)
                self._tune_on_first_use(device, problem)
            return self._prepared.keep(key, (engine.prepare(device, problem), results))

    def _verify(self, device: Device, problem: CustomProblem) -> None:
        if (device.info, problem.types) not in self._verified:
            verify(device, problem)
            self._verified.add((device.info, problem.types))

    def _tune_on_first_use(self, device: Device, problem: CustomProblem) -> None:
        if not self._budget:
            return
        try:
            tuning.search(device, problem, self._budget)
        except (DatabaseError, tuning.OutOfTime) as error:  # tuning only ever changes speed
            warnings.warn(f"{self._signature.name} runs untuned: {error}", RuntimeWarning, stacklevel=4)
        except VerificationError:
            self._verified.clear()  # so that the next call fails too
            raise


def _check_scalar(kernel: str, name: str, value: Any, dtype: DType) -> None:
    number, wanted = _NUMBERS.get(dtype.kind, (Integral, "an integer"))
    if not isinstance(value, number):
        raise ProblemError(f"{kernel}: {name} must be {wanted}, not {value!r:.80}")
    if not dtype.is_inexact and dtype.convert(value) != value:
        raise ProblemError(f"{kernel}: {name} is {value}, which does not fit in {dtype}")
