"""How often to repeat a timing, and when one candidate has beaten another. A `Run` runs once and gives microseconds."""

import math
from collections.abc import Callable, Sequence
from statistics import median

Run = Callable[[], float]

NO_LAUNCH_US = 0.001  # stands for zero, which cannot be divided by
MARGIN = 0.02
PRECISION = 0.01
MAX_REPEATS = 25
REPEAT_MICROSECONDS = 30_000
RACE_ROUNDS = (7, 41)
RACE_MICROSECONDS = 200_000


def measure(run: Run, best_us: float) -> tuple[float, bool]:
    """The median time of a warm kernel, and whether it was dropped early as far slower than `best_us`."""
    times = [run()]
    while True:
        # Noise only ever adds time, so the least is what a candidate is dropped by.
        if min(times) > best_us * (3 if len(times) == 1 else 1.3):
            return min(times), True
        if len(times) >= 3:
            middle = median(times)
            error = 2 * median(abs(time - middle) for time in times) / math.sqrt(len(times))
            is_precise = len(times) >= 5 and error <= PRECISION * middle
            if is_precise or len(times) >= MAX_REPEATS or sum(times) > REPEAT_MICROSECONDS:
                return middle, False
        times.append(run())


def race(runs: Sequence[Run]) -> list[list[float]]:
    """Each one's times, taken in turns so that a drifting clock or load hits all alike."""
    one_round = sum(run() for run in runs)
    fewest, most = RACE_ROUNDS
    times: list[list[float]] = [[] for _ in runs]
    for lap in range(min(max(int(RACE_MICROSECONDS / max(one_round, 1)), fewest), most)):
        for place in range(len(runs)):
            index = (lap + place) % len(runs)
            times[index].append(runs[index]())
    return times


def beats(challenger: Sequence[float], incumbent: Sequence[float]) -> bool:
    """By the margin, and in clearly more rounds of a race than chance would give."""
    wins = sum(new < old for new, old in zip(challenger, incumbent, strict=True))
    rounds = len(incumbent)
    return median(challenger) < (1 - MARGIN) * median(incumbent) and wins >= rounds / 2 + 0.8 * math.sqrt(rounds)
