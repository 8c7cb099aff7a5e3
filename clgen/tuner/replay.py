"""Runs a strategy against recorded timings instead of a device, to judge it."""

import math
import random
from collections.abc import Iterable, Iterator, Sequence

from clgen.kernels.space import Grid, Settings, Space, in_order
from clgen.tuner.strategies import StrategyFactory, key_of


class Record(Space):
    """The space of the recorded settings. A time of None is a failure."""

    def __init__(self, timings: Iterable[tuple[Settings, float | None]]) -> None:
        self.times = {key_of(settings): time for settings, time in timings}
        self.best_us = min(time for time in self.times.values() if time is not None)
        self._points: list[Settings] = [dict(key) for key in self.times]
        by_knobs: dict[tuple[str, ...], list[Settings]] = {}
        for settings in self._points:
            by_knobs.setdefault(tuple(settings), []).append(settings)
        super().__init__(*(self._grid(points) for points in by_knobs.values()))

    def __iter__(self) -> Iterator[Settings]:
        return iter(self._points)

    def draw(self, generator: random.Random) -> Settings:
        return generator.choice(self._points)

    def _grid(self, points: Sequence[Settings]) -> Grid:
        knobs = {knob: in_order({point[knob] for point in points}) for knob in points[0]}
        return Grid(knobs, lambda settings: key_of(settings) in self.times)


def replay(
    record: Record,
    strategy: StrategyFactory,
    evaluations: int,
    seed: int = 0,
    batch: int = 4,
    start: Sequence[Settings] = (),
) -> list[float]:
    """The best time so far after each evaluation. The settings in `start` come first, and count."""
    search = strategy(record, seed)
    curve: list[float] = []
    best, proposals = math.inf, list(start)
    while len(curve) < evaluations and (proposals := proposals or search.ask(batch)):
        settings = proposals.pop(0)
        time = record.times[key_of(settings)]
        search.tell(settings, time)
        best = best if time is None else min(best, time)
        curve.append(best)
    return curve
