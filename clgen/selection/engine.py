"""From a problem to something that runs: picks the settings, plans and builds."""

import contextlib
import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from clgen.config import config
from clgen.errors import BuildError, DeviceLimitError, VerificationError
from clgen.ir.device_info import DeviceInfo
from clgen.kernels.contract import Problem
from clgen.kernels.space import Settings, spelled
from clgen.runtime import Device, Executable
from clgen.selection.keys import device_key, problem_key
from clgen.selection.matrix_trial import matrix_units_work
from tuning_db import Database, Suggestion

DRAWN_SUBSTITUTES = 4


@dataclass(frozen=True)
class Choice:
    """An executable, and where its settings came from: a `tuning_db.Origin`, or "default"."""

    executable: Executable
    settings: Settings
    origin: str


def prepare(device: Device, problem: Problem) -> Executable:
    """The problem's kernels with the best known settings. This is the slow path: callers keep the result."""
    return choose(device, problem).executable


def choose(device: Device, problem: Problem) -> Choice:
    for suggestion in _suggestions(device.info, problem):
        # Tuning only ever changes speed, so settings that this driver refuses are passed over.
        with contextlib.suppress(BuildError, DeviceLimitError):
            return _build(device, problem, suggestion.settings, suggestion.origin)
    return choose_default(device, problem)


def first_tried(device: DeviceInfo, problem: Problem) -> Settings:
    """The settings that `choose` builds first."""
    suggestion = next(_suggestions(device, problem), None)
    return suggestion.settings if suggestion else _trusted_default(device, problem)


def choose_default(device: Device, problem: Problem, limits: DeviceInfo | None = None) -> Choice:
    """A driver may refuse a vendor's variant, or allow a kernel smaller work-groups than it allows the device."""
    limits = limits or device.info
    while True:
        settings = _trusted_default(limits, problem)
        try:
            return _build(device, problem, settings, "default", limits)
        except (BuildError, DeviceLimitError) as error:
            if _uses_matrix_units(settings):
                limits = replace(limits, matrix_unit="")
            elif isinstance(error, DeviceLimitError) and limits.max_group_size > 1:
                limits = replace(limits, max_group_size=min(limits.max_group_size, 256) // 2)
            else:
                raise


def _suggestions(device: DeviceInfo, problem: Problem) -> Iterator[Suggestion]:
    space = problem.space(device)
    offers = database().lookup(device_key(device), problem_key(problem))
    return (offer for offer in offers if offer.settings in space and problem.can_borrow_from(offer.sizes))


def _trusted_default(device: DeviceInfo, problem: Problem) -> Settings:
    """The default, unless it was wrong, crashed or hung under this driver: then the first substitute that did not."""
    keys = device_key(device), problem_key(problem)
    for settings in _default_and_substitutes(device, problem):
        if not database().is_unsafe(*keys, settings):
            return settings
    raise VerificationError(
        f"{problem.title()} has no settings left on {device.name}: the "
        f"default and its substitutes were wrong, crashed or hung under driver {device.driver}. Try another driver, "
        f"or move {config.database_path} away to forget those findings"
    )


def _default_and_substitutes(device: DeviceInfo, problem: Problem) -> Iterator[Settings]:
    """Always in the same order, so that the substitute that the self-test has checked is the one that runs."""
    yield problem.default(device)
    space, portable = problem.space(device), replace(device, matrix_unit="")
    relatives = (
        portable,
        replace(portable, max_group_size=min(device.max_group_size, 64), float_vector_width=1),
        replace(portable, type="gpu" if device.is_cpu else "cpu"),
    )
    yield from (settings for settings in map(problem.default, relatives) if settings in space)
    space, generator = problem.space(portable), random.Random(0)
    yield from (space.draw(generator) for _ in range(DRAWN_SUBSTITUTES))


def _uses_matrix_units(settings: Settings) -> bool:
    return settings.get("algorithm") == "matrix"


def _build(
    device: Device, problem: Problem, settings: Settings, origin: str, limits: DeviceInfo | None = None
) -> Choice:
    if _uses_matrix_units(settings) and not matrix_units_work(device):
        raise DeviceLimitError(f"the matrix units of {device.info.name} failed their trial")
    label = f"{problem.title()} [{origin}: {spelled(settings)}]"
    plan = problem.plan(settings, limits or device.info)  # helper kernels take their group size from the limits
    return Choice(device.prepare(replace(plan, label=label)), settings, origin)


def database() -> Database:
    """The one that this process reads its settings from, so that a fault in it is reported once."""
    return _database(config.database_path)


@cache
def _database(path: Path) -> Database:
    return Database(path)
