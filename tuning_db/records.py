"""The values that go into and come out of the store. Each checks itself when made, and raises ValueError."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from . import validation
from .validation import Settings


def _assign(record: object, **values: object) -> None:
    for name, value in values.items():
        object.__setattr__(record, name, value)


@dataclass(frozen=True, order=True)
class DeviceKey:
    """A device under one driver. `architecture` is such as "nvidia-sm_90", or "" when unknown."""

    name: str
    driver: str
    architecture: str

    def __post_init__(self) -> None:
        for name in ("name", "driver", "architecture"):
            validation.text(name, getattr(self, name))


@dataclass(frozen=True, order=True)
class ProblemKey:
    """A problem, as one version of its family's templates solves it.

    `family`, `dtype` and `variant` make a class, `sizes` places the problem in that class, and `problem` is a digest
    of the exact problem. `description` is for people and is not part of the identity.
    """

    family: str
    template_hash: str
    dtype: str
    variant: str
    sizes: tuple[int, ...]
    problem: str
    description: str = field(compare=False)

    def __post_init__(self) -> None:
        for name in ("family", "template_hash", "dtype", "variant", "problem"):
            validation.text(name, getattr(self, name))
        vars(self).update(
            sizes=validation.sizes(self.sizes), description=validation.remark("description", self.description)
        )


class Status(StrEnum):
    """How the trial of one candidate ended."""

    ok = "ok"
    slow = "slow"  # dropped early; it has a rough time
    build_error = "build_error"
    launch_error = "launch_error"
    wrong = "wrong"
    crash = "crash"
    hang = "hang"

    @property
    def is_failure(self) -> bool:
        return self not in (Status.ok, Status.slow)

    @property
    def is_unsafe(self) -> bool:
        """Whether it rules the settings out for the problem's whole class. The schema's index lists the same three."""
        return self in (Status.wrong, Status.crash, Status.hang)


@dataclass(frozen=True)
class Measurement:
    """The trial of one candidate. `ok` and `slow` need a time. A long message is cut."""

    settings: Settings = field(hash=False)
    status: Status
    time_us: float | None
    message: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.status, str) or self.status not in Status.__members__:
            raise validation.invalid("status", f"one of {', '.join(Status)}", self.status)
        if self.time_us is not None or not Status(self.status).is_failure:
            _assign(self, time_us=validation.positive("time_us", self.time_us, or_zero=True))
        _assign(
            self,
            settings=validation.settings(self.settings),
            status=Status(self.status),
            message=validation.remark("message", self.message),
        )


@dataclass(frozen=True)
class Winner:
    """The best settings found for a problem. Both times are above zero, so that they can be divided by."""

    device: DeviceKey
    problem: ProblemKey
    settings: Settings = field(hash=False)
    default_us: float
    best_us: float
    flops: int
    bytes: int

    def __post_init__(self) -> None:
        _assign(
            self,
            settings=validation.settings(self.settings),
            default_us=validation.positive("default_us", self.default_us),
            best_us=validation.positive("best_us", self.best_us),
            flops=validation.integer("flops", self.flops),
            bytes=validation.integer("bytes", self.bytes),
        )

    @property
    def gain(self) -> float:
        """The default's time over the best, kept finite and above zero."""
        return min(max(self.default_us / self.best_us, 1e-30), 1e30)


@dataclass(frozen=True)
class Tally:
    """How many trials of a problem ended in one way, with the latest of them."""

    problem: ProblemKey
    latest: Measurement
    count: int


class Roofline(NamedTuple):
    """A device's measured peaks."""

    flops_per_second: float
    bytes_per_second: float


class Origin(StrEnum):
    """Where a suggestion comes from, in the order of a look-up. Stale results have another template hash."""

    exact = "exact"
    nearest = "nearest"
    other_driver = "other_driver"
    stale = "stale"
    shipped_device = "shipped_device"
    shipped_architecture = "shipped_architecture"
    shipped_stale = "shipped_stale"


@dataclass(frozen=True)
class Suggestion:
    """Settings worth trying. They are well formed, but the caller must check them against its space and device."""

    settings: Settings = field(hash=False)
    origin: Origin
    sizes: tuple[int, ...] = field(default=(), compare=False)  # of the problem that they won on
    gain: float = field(default=1.0, compare=False)  # over the default there
    problem: str = field(default="", compare=False)  # that problem's digest

    def __post_init__(self) -> None:
        _assign(self, settings=validation.settings(self.settings))


def suggested(winner: Winner, origin: Origin) -> Suggestion:
    """Does not check the winner's settings again: each new shape of a program asks for several."""
    suggestion, key = object.__new__(Suggestion), winner.problem
    vars(suggestion).update(
        settings=dict(winner.settings), origin=origin, sizes=key.sizes, gain=winner.gain, problem=key.problem
    )
    return suggestion


@dataclass(frozen=True)
class MeasurementEntry:
    """A measurement with its keys, as a row or a line holds it."""

    device: DeviceKey
    problem: ProblemKey
    measurement: Measurement


@dataclass(frozen=True)
class RooflineEntry:
    """A roofline with its key, as a row or a line holds it."""

    device: DeviceKey
    flops_per_second: float
    bytes_per_second: float

    def __post_init__(self) -> None:
        for name in Roofline._fields:
            _assign(self, **{name: validation.positive(name, getattr(self, name))})


Entry = RooflineEntry | Winner | MeasurementEntry
