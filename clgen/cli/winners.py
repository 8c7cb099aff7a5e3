"""Winners as `clgen tune` and `clgen show` both print them."""

from collections.abc import Mapping, Sequence
from statistics import geometric_mean
from typing import Any

from clgen.cli.output import print_table
from tuning_db import Status, Winner


def print_winners(winners: Sequence[Winner]) -> None:
    rows = [
        (
            winner.problem.family,
            winner.problem.dtype,
            winner.problem.description,
            f"{winner.default_us:,.1f}",
            f"{winner.best_us:,.1f}",
            f"{winner.gain:.2f}×",
        )
        for winner in winners
    ]
    numeric = ("Default µs", "Tuned µs", "Gain")
    print_table(("Family", "Dtype", "Problem", *numeric), rows, numeric)


def gained(winners: Sequence[Winner]) -> str:
    gains = [winner.gain for winner in winners]
    return (
        f"{sum(gain > 1 for gain in gains)} of {len(gains)} problems are faster than by default: "
        f"{geometric_mean(gains):.2f}× in the geometric mean, and up to {max(gains):.2f}×."
    )


def winner_as_json(winner: Winner, failures: Mapping[Status, int]) -> dict[str, Any]:
    return {
        "device": winner.device.name,
        "driver": winner.device.driver,
        "family": winner.problem.family,
        "dtype": winner.problem.dtype,
        "problem": winner.problem.description,
        "config": dict(winner.settings),
        "default_us": winner.default_us,
        "best_us": winner.best_us,
        "failures": {str(status): count for status, count in failures.items()},
    }
