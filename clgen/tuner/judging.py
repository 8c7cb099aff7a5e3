"""Decides the winner: the finalists, the incumbent and the default race, and the fastest is checked on other shapes."""

import contextlib
from collections.abc import Iterator
from statistics import median

from clgen.kernels.space import Settings
from clgen.tuner.runner import Failed, Runner
from clgen.tuner.search import Search
from clgen.tuner.strategies import key_of
from clgen.tuner.timing import MARGIN, beats
from tuning_db import Measurement

FINALISTS = 3


@contextlib.contextmanager
def recording_failure(search: Search, settings: Settings, place: str = "") -> Iterator[None]:
    """Stores a failure of the settings within the block, with `place` before its message, and lets it go on."""
    try:
        yield
    except Failed as failure:
        if failure.status is not None:
            search.record(Measurement(settings, failure.status, None, f"{place}{failure}"))
        raise


def judge(runner: Runner, search: Search) -> None:
    """Brings the stored winner up to date with the measurements."""
    with search.judging:
        while not _is_settled(runner, search):
            pass


def _is_settled(runner: Runner, search: Search) -> bool:
    """One race. False when a contender dropped out, so that another is needed without it."""
    default, stored = search.default, search.refresh_winner()
    assert default is not None
    if known := search.failure(default):
        raise Failed(known.status, known.message)
    holder = stored if stored and _is_usable(search, stored.settings) else None
    incumbent = holder.settings if holder else default
    outcome = search.outcome(incumbent)
    bar_us = max((outcome and outcome.time_us) or 0, holder.best_us if holder else 0)
    finalists = [
        settings
        for settings in search.fastest((1 - MARGIN / 2) * bar_us)[: 2 * FINALISTS]
        if settings != incumbent and key_of(settings) not in search.raced and _is_usable(search, settings)
    ][:FINALISTS]
    if not finalists:
        if holder is None:
            search.store_winner(default, bar_us, bar_us)
        return True

    contenders = {key_of(settings): settings for settings in (default, incumbent, *finalists)}
    for settings in contenders.values():
        try:
            with recording_failure(search, settings):
                runner.check(settings)
        except Failed as failure:
            if failure.status is None:
                raise
            return False
    try:
        times = dict(zip(contenders, runner.race(list(contenders.values())), strict=True))
    except Failed:  # there is no telling whose fault it was
        search.raced.update(map(key_of, finalists))
        return False

    default_times = times[key_of(default)]
    for key in sorted(times, key=lambda key: median(times[key])):
        settings = contenders[key]
        if settings == incumbent or not beats(times[key], times[key_of(incumbent)]):
            continue
        if settings != default and not (beats(times[key], default_times) and _holds_up(runner, search, settings)):
            if search.failure(settings):
                return False
            continue
        if search.refresh_winner() != stored:
            return False
        search.store_winner(settings, median(default_times), median(times[key]))
        break
    else:
        if holder is None and search.refresh_winner() == stored:
            search.store_winner(default, median(default_times), median(default_times))
    search.raced.update(map(key_of, finalists))
    return True


def _is_usable(search: Search, settings: Settings) -> bool:
    return settings in search.space and not search.failure(settings) and not search.is_unsafe(settings)


def _holds_up(runner: Runner, search: Search, settings: Settings) -> bool:
    """Whether the settings are right on the problem's awkward relatives too."""
    for variation in search.problem.variations():
        if settings not in variation.space(runner.device):
            continue
        try:
            with recording_failure(search, settings, f"on {variation.describe()}: "):
                runner.check_variation(variation, settings)
        except Failed:
            return False
    return True
