"""Times calls by the host's clock."""

import time
from collections.abc import Callable


def seconds_per_call(call: Callable[[], object], synchronize: Callable[[], object], repeats: int = 1) -> float:
    """From an idle device until it is idle again."""
    synchronize()
    began = time.perf_counter()
    for _ in range(repeats):
        call()
    synchronize()
    return (time.perf_counter() - began) / repeats
