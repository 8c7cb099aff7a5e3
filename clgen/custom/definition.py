"""All that a user says about a kernel, checked once, and able to travel to the tuner's child processes."""

import inspect
import os
import pickle
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

import cloudpickle

from clgen.custom.fingerprint import fingerprint
from clgen.custom.functions import ByName
from clgen.custom.signature import Signature
from clgen.custom.template import UserTemplate
from clgen.errors import ProblemError
from tuning_db import validation

DEFAULT_GROUP_SIZES = (128, 16, 32, 64, 256, 512)
# Ours, in C or in the functions' parameters, and Mako's.
RESERVED_NAMES = ("budget", "device", "generator", "load", "store", "index_t", "functions", "context", "loop", "self")

Function = Callable[..., Any]


class Definition:
    def __init__(
        self,
        signature: str,
        template: str | os.PathLike[str],
        space: Mapping[str, Iterable[int | str]],
        reference: Function,
        constraints: Function | None,
        global_size: Function | None,
        samples: Mapping[str, Function],
        flops: Function | None,
        tolerance: float | None,
    ) -> None:
        self.signature = Signature(signature)
        self.name, sizes = self.signature.name, self.signature.size_names
        self.knobs = self._knobs(space)
        for name in (*self.signature.names, *self.knobs):
            if name in RESERVED_NAMES:
                raise ProblemError(f"{self.name} cannot use the name {name}, which is reserved")
            if name in self.knobs and name in self.signature.names:
                raise ProblemError(f"{self.name} uses the name {name} both in its signature and for a knob")
        self.template = UserTemplate(self.name, template, self.signature.names)
        self.reference = self._reference(reference)
        offered = (*sizes, *self.knobs, "device")
        self.constraints = self._by_name("constraints", constraints, offered)
        self.global_size = self._by_name("global_size", global_size, offered)
        self.flops = self._by_name("flops", flops, sizes)
        inputs = [each.name for each in self.signature.inputs]
        if not isinstance(samples, Mapping) or not set(samples) <= set(inputs):
            raise ProblemError(
                f"{self.name}: samples must map names of input arrays ({', '.join(inputs)}) to functions"
            )
        self.samples = {
            name: ByName(f"{self.name}: the sample of {name}", function, (*sizes, "generator"))
            for name, function in samples.items()
        }
        if tolerance is not None and not (isinstance(tolerance, int | float) and 0 <= tolerance < 1):
            raise ProblemError(f"{self.name}: the tolerance must be from 0 to below 1, not {tolerance!r}")
        self.tolerance = tolerance

    @cached_property
    def hash(self) -> str:
        """Covers all that a stored verdict depends on. Taken late, when the functions' globals have been defined."""
        functions = (self.reference, self.global_size, self.samples)
        return fingerprint((str(self.signature), self.template.text, functions, self.tolerance))

    def __repr__(self) -> str:
        return f"{self.name}#{self.hash}"  # a problem's key is made from this

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            return _restore, (cloudpickle.dumps({**vars(self), "hash": self.hash}),)
        except Exception as error:
            raise ProblemError(
                f"The functions of {self.name} run in a child process, but use something that cannot be sent there: "
                f"{error}"
            ) from error

    def _by_name(self, role: str, function: Function | None, offered: Iterable[str]) -> ByName | None:
        return None if function is None else ByName(f"{self.name}: {role}", function, offered)

    def _knobs(self, space: Mapping[str, Iterable[int | str]]) -> dict[str, tuple[int | str, ...]]:
        if not isinstance(space, Mapping):
            raise ProblemError(f"{self.name}: the space must be a dict such as {{'unroll': [1, 2, 4]}}, not {space!r}")
        knobs = {}
        for knob, given in {"group_size": DEFAULT_GROUP_SIZES, **space}.items():
            values = [] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
            if not values:
                raise ProblemError(f"{self.name}: the knob {knob} needs a list of values, not {given!r}")
            try:
                checked = [validation.settings({knob: int(v) if isinstance(v, bool) else v})[knob] for v in values]
            except ValueError as error:
                raise ProblemError(f"{self.name}: {error}") from None
            knobs[knob] = tuple(dict.fromkeys(checked))
        if not all(isinstance(size, int) and size > 0 for size in knobs["group_size"]):
            raise ProblemError(f"{self.name}: each group_size must be a number above zero, not {knobs['group_size']}")
        return knobs

    def _reference(self, reference: Function) -> Function:
        names = [each.name for each in self.signature.parameters]
        try:
            inspect.signature(reference).bind(*names)
        except TypeError as error:
            raise ProblemError(
                f"{self.name}: the reference must be a function of {', '.join(names)}: {error}"
            ) from None
        except ValueError:
            pass  # numpy's built-in functions do not tell their parameters
        return reference


def _restore(state: bytes) -> Definition:
    definition = Definition.__new__(Definition)
    vars(definition).update(pickle.loads(state))
    return definition
