"""Which problem a worker visits next, and for how long."""

import itertools
import math
import threading
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from clgen.kernels.space import Settings
from clgen.tuner.search import Search

SHORT_BUDGET = 30  # seconds; below it, each family starts with its cheapest problem
FIRST_ROUND_SHARE = 0.3
LONGEST_VISIT = 20  # seconds; winners are stored at the end of a visit
PATIENCE = 40  # trials without a gain that halve a problem's claim on the time
LIGHT_TAIL = 0.03  # the lightest problems of a program, which together take this much of its time,
LIGHT_SHARE = 0.05  # get at most this much of the budget while the others can use it
VISIT_PER_LOAD = 3  # a later visit lasts at least this many times as long as making its data does


@dataclass(frozen=True)
class Visit:
    search: Search
    seconds: float  # for new candidates, after loading and before judging
    is_first: bool = False


class Schedule:
    """Problems get a short first visit. The rest of the time goes where most can be gained.

    When they are one program's, first visits go by weight too, and the lightest problems may get none.
    """

    def __init__(self, searches: Sequence[Search], workers: int, deadline: float, is_program: bool = False) -> None:
        self.deadline = deadline
        self._searches = searches
        self.budget = budget = deadline - time.monotonic()
        self._is_program = is_program
        self._later_seconds = min(max(budget / 10, 1), LONGEST_VISIT)
        self._light = _light_tail(searches) if is_program else set()
        order = _heaviest_first(searches) if is_program else _first_round(searches, budget < SHORT_BUDGET)
        self._unvisited = [search for search in order if search not in self._light]
        self._unvisited_light = [search for search in order if search in self._light]
        shares = {search: math.sqrt(_weight(search) + 1) if is_program else 1 for search in searches}
        seconds_per_share = FIRST_ROUND_SHARE * budget * workers / sum(shares[search] for search in self._unvisited)
        self._first_seconds = {search: min(seconds_per_share * shares[search], LONGEST_VISIT) for search in searches}
        self._spent: dict[Search, float] = dict.fromkeys(searches, 0.0)
        self._visitors: Counter[Search] = Counter()
        self._changed = threading.Condition()

    def begin(self, loaded: Search | None) -> Visit | None:
        """The next visit of a worker that holds the data of `loaded`; None when there is nothing left to do."""
        with self._changed:
            while time.monotonic() < self.deadline:
                if visit := self._choose(loaded):
                    self._visitors[visit.search] += 1
                    self._spent[visit.search] += visit.seconds
                    return visit
                if loaded or all(search.is_exhausted or search.error for search in +self._visitors):
                    break
                self._changed.wait(0.1)  # a search can be joined once its default has been timed
            return None

    def end(self, visit: Visit, seconds: float) -> None:
        with self._changed:
            self._visitors[visit.search] -= 1
            self._spent[visit.search] += seconds - visit.seconds
            self._changed.notify_all()

    def seconds_for(self, visit: Visit) -> float:
        """Once the default is timed: a kernel that already runs at the speed of memory needs little search."""
        if visit.is_first and self._is_program:
            return visit.seconds * self._room(visit.search, self._bandwidth())
        return visit.seconds

    def stop(self) -> None:
        self.deadline = -math.inf

    def leads(self, search: Search) -> list[Settings]:
        """The fastest settings of other problems with the same templates, the nearest first."""

        def distance(other: Search) -> tuple[bool, bool, float]:
            pairs = zip(other.key.sizes, search.key.sizes, strict=False)
            apart = sum(abs(math.log(theirs / ours)) for theirs, ours in pairs)
            return other.key.dtype != search.key.dtype, other.key.variant != search.key.variant, apart

        templates = search.key.template_hash
        others = [other for other in self._searches if other is not search and other.key.template_hash == templates]
        fastest = (settings for other in sorted(others, key=distance) for settings in other.fastest()[:1])
        return [own for own in map(search.space.adapted, fastest) if own and not search.is_hopeless(own)]

    def _choose(self, loaded: Search | None) -> Visit | None:
        if self._unvisited:
            return self._first_visit(self._unvisited)
        light_seconds = sum(self._spent[search] for search in self._light)
        if self._unvisited_light and light_seconds < LIGHT_SHARE * sum(self._spent.values()):
            return self._first_visit(self._unvisited_light)
        bandwidth, left = self._bandwidth(), self.deadline - time.monotonic()

        def loading(search: Search) -> float:
            return 0 if search is loaded else search.load_seconds

        def seconds(search: Search) -> float:
            return max(self._later_seconds, VISIT_PER_LOAD * loading(search))

        def claim(search: Search) -> float:
            stake = search.calls * search.best_us * self._room(search, bandwidth)
            # Gains shrink roughly as 1/t, for which the best shares go with the root of what is at stake.
            share = math.sqrt(stake) / (1 + search.trials_since_gain / PATIENCE)
            return share * (1.5 if search is loaded else 1) / (self._spent[search] + loading(search) + seconds(search))

        remaining = [s for s in self._timed() if not s.is_exhausted and not s.error and 2 * loading(s) < left]
        if remaining:
            chosen = max(remaining, key=claim)
            return Visit(chosen, seconds(chosen))
        return self._first_visit(self._unvisited_light) if self._unvisited_light else None

    def _first_visit(self, waiting: list[Search]) -> Visit:
        search = waiting.pop(0)
        return Visit(search, self._first_seconds[search], is_first=True)

    def _timed(self) -> list[Search]:
        return [search for search in self._searches if search.default is not None and search.best_us < math.inf]

    def _bandwidth(self) -> float:
        """The most bytes a microsecond that any problem has reached."""
        return max((search.bytes / search.best_us for search in self._timed()), default=0) or 1

    @staticmethod
    def _room(search: Search, bandwidth: float) -> float:
        """The share of the problem's time that tuning might save. Arithmetic always leaves some."""
        least = 0.5 if search.cost > 1.5 * search.bytes else 0.1
        return max(1 - search.bytes / bandwidth / search.best_us, least)


def _weight(search: Search) -> float:
    return search.calls * search.cost


def _heaviest_first(searches: Sequence[Search]) -> list[Search]:
    """Those with a winner from earlier come last."""
    return sorted(searches, key=lambda search: (search.winner is not None, -_weight(search)))


def _light_tail(searches: Sequence[Search]) -> set[Search]:
    ascending = sorted(searches, key=_weight)
    limit = LIGHT_TAIL * sum(map(_weight, searches))
    sums = itertools.accumulate(map(_weight, ascending))
    return {search for search, total in zip(ascending, sums, strict=True) if total < limit}


def _first_round(searches: Sequence[Search], is_short: bool) -> list[Search]:
    """One problem of each family, then the others."""
    ordered = _heaviest_first(searches)
    openers: dict[str, Search] = {}
    for search in sorted(searches, key=lambda s: (s.winner is not None, s.cost)) if is_short else ordered:
        openers.setdefault(search.key.family, search)
    served = {search.key.family for search in searches if search.winner}
    first = [search for family, search in openers.items() if family not in served]
    return first + [search for search in ordered if search not in first]
