"""From a problem to something that runs: picks the settings, plans and builds."""

import contextlib
import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

from clgen.config import config
from clgen.errors import BuildError, DeviceLimitError, VerificationError
from clgen.ir.device_info import DeviceInfo
from clgen.ir.plan import Plan
from clgen.kernels.contract import Problem
from clgen.kernels.few_parameters import Homes, with_few_parameters
from clgen.kernels.matrix_units import uses_matrix_units
from clgen.kernels.space import Settings, spelled
from clgen.runtime import Device, Executable
from clgen.selection.keys import device_key, neighbour_key, problem_key
from clgen.selection.matrix_trial import passes_trial
from clgen.selection.shape_classes import ByShapeClass
from clgen.selection.slicing import sliced
from tuning_db import Database, Origin, Snapshot

DRAWN_SUBSTITUTES = 4
_MEASURED_HERE = (Origin.nearest, Origin.other_driver)  # on this card, against today's defaults
_WORTHWHILE_GAIN = 1.05


@dataclass(frozen=True)
class Choice:
    """A plan whose kernels are built, and where its settings came from: a `tuning_db.Origin`, or "default"."""

    device: Device
    problem: Problem
    plan: Plan
    settings: Settings
    origin: str

    def label(self) -> str:
        return f"{self.problem.title()} [{self.origin}: {spelled(self.settings)}]"

    @cached_property
    def executable(self) -> Executable:
        return self.device.prepare(replace(self.plan, label=self.label()))


def prepare(device: Device, problem: Problem) -> Executable:
    """The problem's kernels with the best known settings. Callers keep the result."""
    return choose(device, problem).executable


def choose(device: Device, problem: Problem) -> Choice:
    return Selection(device.info, problem).choose(device)


def choose_default(device: Device, problem: Problem, limits: DeviceInfo | None = None) -> Choice:
    return Selection(device.info, problem).choose_default(device, limits)


def first_tried(device: DeviceInfo, problem: Problem) -> Settings:
    """The settings that `choose` builds first."""
    return Selection(device, problem).first_tried()[0]


class Selection:
    """One problem's way to its settings. With a `snapshot`, a new size of a known class needs no SQL or template."""

    def __init__(self, info: DeviceInfo, problem: Problem, snapshot: Snapshot | None = None, homes: Homes = ()) -> None:
        self._info, self._problem, self._homes = info, problem, homes
        self._answers = ByShapeClass(problem) if snapshot else problem
        self._stored = snapshot or database()
        self._device_key, self._key = device_key(info), neighbour_key(problem, self._answers.shape_class())
        if not snapshot or snapshot.knows_sizes(self._device_key, self._key):
            self._key = problem_key(problem)

    def first_tried(self) -> tuple[Settings, str]:
        """With their origin."""
        return next(self._suggestions(), None) or (self._trusted_default(self._info), "default")

    def plan(self, settings: Settings, limits: DeviceInfo | None = None) -> Plan:
        plan = sliced(self._answers.plan(settings, limits or self._info), self._problem, self._info)
        return with_few_parameters(plan, self._homes, self._info)

    def choose(self, device: Device) -> Choice:
        for settings, origin in self._suggestions():
            # Tuning only ever changes speed, so settings that this driver refuses are passed over.
            with contextlib.suppress(BuildError, DeviceLimitError):
                return self.build(device, settings, origin, self.plan(settings))
        return self.choose_default(device)

    def choose_default(self, device: Device, limits: DeviceInfo | None = None) -> Choice:
        """A driver may refuse a vendor's variant, or allow a kernel smaller work-groups than it allows the device."""
        limits = limits or self._info
        while True:
            settings = self._trusted_default(limits)
            try:
                # Helper kernels take their group size from the limits.
                return self.build(device, settings, "default", self.plan(settings, limits))
            except (BuildError, DeviceLimitError) as error:
                if uses_matrix_units(settings):
                    limits = limits.portable()
                elif isinstance(error, DeviceLimitError) and limits.max_group_size > 1:
                    limits = replace(limits, max_group_size=min(limits.max_group_size, 256) // 2)
                else:
                    raise

    def build(self, device: Device, settings: Settings, origin: str, plan: Plan) -> Choice:
        if not passes_trial(device.info, self._problem, settings):
            raise DeviceLimitError(f"such kernels failed their trial on {device.info.name}")
        device.builder.check(plan)
        return Choice(device, self._problem, plan, settings, origin)

    def _suggestions(self) -> Iterator[tuple[Settings, str]]:
        """Near winners, and then those of this device's far ones that should still beat the default."""
        far = []
        for offer in self._stored.lookup(self._device_key, self._key):
            if offer.problem == self._key.problem != "":
                if self._answers.allows(offer.settings, self._info):
                    yield offer.settings, offer.origin
            elif self._problem.can_borrow(self._key.sizes, offer.sizes):
                if settings := self._borrowed(offer.settings):
                    yield settings, offer.origin
            elif offer.origin in _MEASURED_HERE and offer.gain >= _WORTHWHILE_GAIN:
                far.append(offer)
        expected = [
            (offer.gain * self._answers.gain_kept(offer.settings, offer.sizes, self._info), settings, offer.origin)
            for offer in far
            if (settings := self._borrowed(offer.settings))
        ]
        for gain, settings, origin in sorted(expected, key=lambda each: -each[0]):
            if gain >= _WORTHWHILE_GAIN:
                yield settings, origin

    def _borrowed(self, winner: Settings) -> Settings | None:
        """The database has only vouched for the winner as it is."""
        settings = self._answers.borrowed(winner, self._info)
        is_unsafe = settings and settings != winner and self._stored.is_unsafe(self._device_key, self._key, settings)
        return None if is_unsafe else settings

    def _trusted_default(self, limits: DeviceInfo) -> Settings:
        """The default, unless it was wrong, crashed or hung under this driver: then the first other that did not."""
        for settings in self._default_and_substitutes(limits):
            if not self._stored.is_unsafe(self._device_key, self._key, settings):
                return settings
        raise VerificationError(
            f"{self._problem.title()} has no settings left on {limits.name}: the default "
            f"and its substitutes were wrong, crashed or hung under driver {limits.driver}. Try another driver, "
            f"or move {config.database_path} away to forget those findings"
        )

    def _default_and_substitutes(self, device: DeviceInfo) -> Iterator[Settings]:
        """Always in the same order, so that the substitute that the self-test has checked is the one that runs."""
        yield self._answers.default(device)
        problem = self._problem
        space, portable = problem.space(device), device.portable()
        relatives = (
            portable,
            replace(portable, max_group_size=min(device.max_group_size, 64), float_vector_width=1),
            replace(portable, type="gpu" if device.is_cpu else "cpu"),
        )
        yield from (settings for settings in map(problem.default, relatives) if settings in space)
        space, generator = problem.space(portable), random.Random(0)
        yield from (space.draw(generator) for _ in range(DRAWN_SUBSTITUTES))


def database() -> Database:
    """The one that this process reads its settings from, so that a fault in it is reported once."""
    return _database(config.database_path)


@cache
def _database(path: Path) -> Database:
    return Database(path)
