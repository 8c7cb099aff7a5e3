"""Orders winners by how well they should carry over to a problem."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from operator import sub

from .records import DeviceKey, ProblemKey, Winner


def problem_class(problem: ProblemKey) -> tuple[str, str, str, int]:
    return problem.family, problem.dtype, problem.variant, len(problem.sizes)


def _class_and_sizes(problem: ProblemKey) -> object:
    """Without the last size, which may be an estimate of work that another release has made differently."""
    return problem_class(problem), problem.sizes[:-1]


def _position(problem: ProblemKey) -> tuple[float, ...]:
    return tuple(math.log2(max(size, 1)) for size in problem.sizes)


class Neighbours:
    """Winners, grouped by class and then by device and template hash."""

    def __init__(self, winners: Iterable[Winner]) -> None:
        self._classes: dict[object, dict[tuple[DeviceKey, str], list[tuple[tuple[float, ...], Winner]]]] = {}
        self._by_sizes: dict[object, list[Winner]] = {}
        for winner in winners:
            self._by_sizes.setdefault(_class_and_sizes(winner.problem), []).append(winner)
            groups = self._classes.setdefault(problem_class(winner.problem), defaultdict(list))
            groups[winner.device, winner.problem.template_hash].append((_position(winner.problem), winner))

    def has_class(self, problem: ProblemKey) -> bool:
        return problem_class(problem) in self._classes

    def has_sizes(self, problem: ProblemKey) -> bool:
        return _class_and_sizes(problem) in self._by_sizes

    def exact(self, device: DeviceKey, problem: ProblemKey) -> list[Winner]:
        alike = self._by_sizes.get(_class_and_sizes(problem), ())
        return [winner for winner in alike if (winner.device, winner.problem) == (device, problem)]

    def nearest(self, problem: ProblemKey, accept: Callable[[DeviceKey], bool], *, fresh: bool) -> Iterator[Winner]:
        """The fresh or the stale winners of the class on accepted devices: the same problem, then by distance."""
        target = _position(problem)
        members = [
            member
            for (device, template_hash), group in self._classes.get(problem_class(problem), {}).items()
            if (template_hash == problem.template_hash) == fresh and accept(device)
            for member in group
        ]
        distances = [
            -1.0 if winner.problem.problem == problem.problem else sum(map(abs, map(sub, position, target)))
            for position, winner in members
        ]
        for index in sorted(range(len(members)), key=distances.__getitem__):
            yield members[index][1]
