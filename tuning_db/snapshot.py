"""Look-ups that read each class of problems once, so that a new size costs no SQL."""

from collections.abc import Iterable, Iterator

from .neighbours import Neighbours, problem_class
from .queries import Queries, settings_text
from .records import DeviceKey, Origin, ProblemKey, Suggestion, Winner, suggested
from .shipped_results import shipped_winners
from .validation import Settings

SUGGESTIONS_PER_ORIGIN = 3


class Snapshot:
    """Does not see what is stored for a class after its first look-up. `Database` describes the methods."""

    def __init__(self, queries: Queries) -> None:
        self._queries = queries
        self._winners: dict[object, Neighbours] = {}
        self._unsafe: dict[object, set[object]] = {}

    def lookup(self, device: DeviceKey, problem: ProblemKey) -> Iterator[Suggestion]:
        seen: list[Settings] = []
        for origin, winners in self._tiers(device, problem):
            offered = 0
            for winner in winners:
                if winner.settings in seen:
                    continue
                seen.append(winner.settings)
                if not self.is_unsafe(device, problem, winner.settings):
                    yield suggested(winner, origin)
                    offered += 1
                    if offered == SUGGESTIONS_PER_ORIGIN:
                        break

    def is_unsafe(self, device: DeviceKey, problem: ProblemKey, settings: Settings) -> bool:
        key = device, problem_class(problem), problem.template_hash
        if key not in self._unsafe:
            self._unsafe[key] = self._queries.unsafe_settings(device, problem)
        return bool(self._unsafe[key]) and settings_text(settings) in self._unsafe[key]

    def knows_sizes(self, device: DeviceKey, problem: ProblemKey) -> bool:
        """Whether a winner of the class may be this problem's. If none is, a look-up does not depend on the digest."""
        return self._local(device, problem).has_sizes(problem) or shipped_winners().has_sizes(problem)

    def _tiers(self, device: DeviceKey, problem: ProblemKey) -> Iterator[tuple[Origin, Iterable[Winner]]]:
        def same_name(other: DeviceKey) -> bool:
            return other.name == device.name

        def same_architecture(other: DeviceKey) -> bool:
            return not same_name(other) and other.architecture == device.architecture != ""

        if (local := self._local(device, problem)).has_class(problem):
            yield Origin.exact, local.exact(device, problem)
            yield Origin.nearest, local.nearest(problem, lambda other: other == device, fresh=True)
            yield Origin.other_driver, local.nearest(problem, lambda other: other != device, fresh=True)
            yield Origin.stale, local.nearest(problem, same_name, fresh=False)
        if (shipped := shipped_winners()).has_class(problem):
            yield Origin.shipped_device, shipped.nearest(problem, same_name, fresh=True)
            yield Origin.shipped_architecture, shipped.nearest(problem, same_architecture, fresh=True)
            yield Origin.shipped_stale, shipped.nearest(problem, same_name, fresh=False)
            yield Origin.shipped_stale, shipped.nearest(problem, same_architecture, fresh=False)

    def _local(self, device: DeviceKey, problem: ProblemKey) -> Neighbours:
        key = device.name, problem_class(problem)
        if key not in self._winners:
            self._winners[key] = Neighbours(self._queries.class_winners(device.name, problem))
        return self._winners[key]
