"""Search spaces: which settings a problem can run with on a device."""

import itertools
import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from clgen.errors import ProblemError
from clgen.ir.symbolic import value_of

Settings = Mapping[str, int | str]


def powers_of_two(lowest: int, highest: int) -> tuple[int, ...]:
    """Those from `lowest` to `highest`; when a device's limit lies below `lowest`, the largest within it."""
    within = [1 << exponent for exponent in range(highest.bit_length())]
    return tuple(value for value in within if value >= lowest) or tuple(within[-1:])


def spelled(settings: Settings, separator: str = " ") -> str:
    return separator.join(f"{knob}={value}" for knob, value in sorted(settings.items()))


def in_order(values: Iterable[int | str]) -> tuple[int | str, ...]:
    """A knob's values as a grid lists them: numbers rising, then words."""
    return tuple(sorted(values, key=lambda value: (isinstance(value, str), value)))


@dataclass(frozen=True)
class Grid:
    """Every combination of the knobs' values that `allows` accepts. Values are listed in their natural order."""

    knobs: Mapping[str, tuple[int | str, ...]]
    allows: Callable[[Settings], bool] = lambda settings: True

    @property
    def combinations(self) -> int:
        return math.prod(map(len, self.knobs.values()))

    def with_knobs(self, **knobs: tuple[int | str, ...]) -> "Grid":
        """A twin with further knobs, or with other values for these."""
        return Grid({**self.knobs, **knobs}, self.allows)

    def __contains__(self, settings: Settings) -> bool:
        return (
            settings.keys() == self.knobs.keys()
            # 1.0 and True equal 1, but would be spelled differently in a template.
            and all(
                type(value_of(value)) in (int, str) and value in self.knobs[knob] for knob, value in settings.items()
            )
            and self.allows(settings)
        )

    def __iter__(self) -> Iterator[Settings]:
        candidates = (dict(zip(self.knobs, values, strict=True)) for values in itertools.product(*self.knobs.values()))
        return filter(self.allows, candidates)


class Space:
    """A union of grids: usually one for each algorithm, since each has its own knobs."""

    def __init__(self, *grids: Grid) -> None:
        self.grids = tuple(grid for grid in grids if grid.combinations)

    def __contains__(self, settings: Settings) -> bool:
        return any(settings in grid for grid in self.grids)

    def __iter__(self) -> Iterator[Settings]:
        return itertools.chain.from_iterable(self.grids)

    def adapted(self, settings: Settings) -> Settings | None:
        """Another problem's settings, with this one's values for knobs that leave no choice, such as its arithmetic."""
        for grid in self.grids:
            fixed = {knob: values[0] for knob, values in grid.knobs.items() if len(values) == 1 and knob != "algorithm"}
            if (own := {**settings, **fixed}) in grid:
                return own
        return None

    def draw(self, generator: random.Random) -> Settings:
        """Random settings. Each grid is as likely as another, so that a small one is not drowned out."""
        for grid in generator.sample(self.grids, len(self.grids)):
            for _ in range(2000):
                settings = {knob: generator.choice(values) for knob, values in grid.knobs.items()}
                if grid.allows(settings):
                    return settings
        allowed = list(self)
        if not allowed:
            raise ProblemError("the search space is empty: its constraints allow no settings on this device")
        return generator.choice(allowed)
