"""Times the settings in use beside a baseline: the portable kernel with its default settings."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import median

from clgen.errors import VerificationError
from clgen.kernels.contract import Problem
from clgen.runtime import open_device
from clgen.selection import engine
from clgen.tuner.bench import Bench


@dataclass(frozen=True)
class Comparison:
    problem: Problem
    choice: engine.Choice
    time_us: float
    baseline_us: float


def compare(device_index: int, problems: Iterable[Problem]) -> Iterator[Comparison]:
    """Both are checked first, and then timed in turns."""
    device, bench = open_device(device_index), Bench()
    bench.open(device_index)
    for problem in problems:
        choice = engine.choose(device, problem)
        baseline = engine.choose_default(device, problem, device.info.portable())
        contenders = [choice.settings, baseline.settings]
        bench.load(problem)
        for settings in contenders:
            bench.build(settings)
            if fault := bench.check(settings):
                raise VerificationError(f"{problem.family} {problem.describe()} with {dict(settings)}: {fault}")
        times = [median(each) for each in bench.race(contenders)]
        bench.unload()
        yield Comparison(problem, choice, *times)
