"""What the page says about a device, as plain values whose size does not grow with the number of measurements."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from statistics import geometric_mean

from clgen.tuner.timing import NO_LAUNCH_US
from tuning_db import Database, DeviceKey, Measurement, ProblemKey, Roofline, Settings, Status, Tally, Winner

MOST_ROWS = 400
MOST_SEARCHES = 36
MOST_FAILURES = 100
MOST_DOTS = 150  # in one chart of a search

# A knob, or the two whose product stands for it in a tiled kernel.
EFFECTS = {
    "Work-group size": ("group_size", ("group_rows", "group_columns")),
    "Items per thread": ("items_per_thread", ("item_rows", "item_columns")),
}


@dataclass(frozen=True)
class Row:
    """A winner. `share` is of the roofline at its intensity, and `bound` names the part of the roof above it."""

    winner: Winner
    name: str
    share: float | None
    bound: str

    @property
    def gain(self) -> float:
        return self.winner.gain


@dataclass(frozen=True)
class Search:
    """`dots` and `records` are (trial, microseconds): a spread of the trials, and each new best."""

    problem: ProblemKey
    name: str
    trials: int
    dots: list[tuple[int, float]]
    records: list[tuple[int, float]]
    default_us: float | None
    effects: dict[str, dict[int, float]]  # the best time with each value of a knob


@dataclass(frozen=True)
class Summary:
    device: DeviceKey
    roofline: Roofline | None
    winner_count: int
    mean_gain: float | None
    rows: list[Row]
    trial_count: int
    search_count: int
    searches: list[Search]
    failure_counts: Counter[Status]
    failure_kinds: int
    failures: list[Tally]


def summarize(database: Database, device: DeviceKey) -> Summary:
    winners, tallies, roofline = database.winners(device), database.tallies(device), database.roofline(device)
    roofs = _roofs(roofline, winners) if roofline else {}
    names = _names({each.problem for each in winners} | {each.problem for each in tallies})
    rows = [_row(winner, names[winner.problem], roofs.get(winner.problem.dtype)) for winner in winners]
    timed: Counter[ProblemKey] = Counter()
    failure_counts: Counter[Status] = Counter()
    for tally in tallies:
        if tally.latest.status.is_failure:
            failure_counts[tally.latest.status] += tally.count
        else:
            timed[tally.problem] += tally.count
    failures = [tally for tally in tallies if tally.latest.status.is_failure]
    defaults = {winner.problem: winner.default_us for winner in winners}
    searched = [problem for problem, count in timed.most_common() if count > 1]
    heaviest = sorted(rows, key=lambda row: -row.winner.default_us)[:MOST_ROWS]
    return Summary(
        device=device,
        roofline=max(roofs.values(), default=roofline),
        winner_count=len(rows),
        mean_gain=geometric_mean(row.gain for row in rows) if rows else None,
        rows=sorted(heaviest, key=lambda row: (row.winner.problem.family, -row.gain)),
        trial_count=timed.total() + failure_counts.total(),
        search_count=len(searched),
        searches=[
            _search(problem, names[problem], database.measurements(device, problem), defaults.get(problem))
            for problem in _fair_pick(searched)
        ],
        failure_counts=failure_counts,
        failure_kinds=len(failures),
        failures=sorted(failures, key=lambda tally: (not tally.latest.status.is_unsafe, -tally.count))[:MOST_FAILURES],
    )


def bounded(value: float) -> float:
    """Stored times may be any positive float, and their ratios zero or infinite."""
    return min(max(value, 1e-30), 1e30)


def _roofs(measured: Roofline, winners: Sequence[Winner]) -> dict[str, Roofline]:
    """By dtype. The peaks may have been read on a busy machine, and know no matrix units, so kernels raise them."""
    launched = [it for it in winners if it.best_us != NO_LAUNCH_US]
    bandwidth = max([measured.bytes_per_second, *(it.bytes * 1e6 / it.best_us for it in launched)])
    rates: defaultdict[str, float] = defaultdict(lambda: measured.flops_per_second)
    for winner in launched:
        rates[winner.problem.dtype] = max(rates[winner.problem.dtype], winner.flops * 1e6 / winner.best_us)
    return {dtype: Roofline(bounded(rate), bounded(bandwidth)) for dtype, rate in rates.items()}


def _names(problems: Iterable[ProblemKey]) -> dict[ProblemKey, str]:
    """Descriptions, with the template's hash where results of several versions are stored."""
    alike: defaultdict[tuple[str, str, str], list[ProblemKey]] = defaultdict(list)
    for problem in problems:
        alike[problem.family, problem.dtype, problem.description].append(problem)
    names = {}
    for group in alike.values():
        has_versions = len({problem.template_hash for problem in group}) > 1
        for problem in group:
            names[problem] = problem.description + f" (template {problem.template_hash[:6]})" * has_versions
    return names


def _row(winner: Winner, name: str, roofline: Roofline | None) -> Row:
    if roofline is None or not (winner.flops or winner.bytes) or winner.best_us == NO_LAUNCH_US:
        return Row(winner, name, None, "")
    computing, moving = winner.flops / roofline.flops_per_second, winner.bytes / roofline.bytes_per_second
    share = min(bounded(max(computing, moving) * 1e6 / winner.best_us), 1)  # above it only by rounding
    return Row(winner, name, share, "compute" if computing > moving else "memory")


def _fair_pick(problems: Sequence[ProblemKey]) -> list[ProblemKey]:
    """The first few, taken from each family in turn, and then put back together by family."""
    families: defaultdict[str, list[ProblemKey]] = defaultdict(list)
    for problem in problems:
        families[problem.family].append(problem)
    picked = list(filter(None, chain.from_iterable(zip_longest(*families.values()))))[:MOST_SEARCHES]
    return sorted(picked, key=lambda problem: problem.family)


def _search(problem: ProblemKey, name: str, measurements: Sequence[Measurement], default_us: float | None) -> Search:
    dots: list[tuple[int, float]] = []
    records: list[tuple[int, float]] = []
    effects: dict[str, dict[int, float]] = {title: {} for title in EFFECTS}
    # Settings can be timed first and found wrong on another shape later.
    failed = {tuple(each.settings.items()) for each in measurements if each.status.is_failure}
    for trial, each in enumerate(measurements, 1):
        if each.status.is_failure or not each.time_us or tuple(each.settings.items()) in failed:
            continue
        time_us = bounded(each.time_us)
        dots.append((trial, time_us))
        if not records or time_us < records[-1][1]:
            records.append(dots[-1])
        for title, knobs in EFFECTS.items():
            if (value := _knob_value(each.settings, *knobs)) is not None:
                effects[title][value] = min(effects[title].get(value, math.inf), time_us)
    return Search(problem, name, len(measurements), _thinned(dots), _thinned(records), default_us, effects)


def _thinned(points: list[tuple[int, float]]) -> list[tuple[int, float]]:
    return points[: -1 : math.ceil(len(points) / MOST_DOTS)] + points[-1:] if points else []


def _knob_value(settings: Settings, knob: str, factors: tuple[str, str]) -> int | None:
    values = [settings[knob]] if knob in settings else [settings.get(factor) for factor in factors]
    numbers = [value for value in values if isinstance(value, int)]
    return math.prod(numbers) if len(numbers) == len(values) else None
