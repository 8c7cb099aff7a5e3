"""Traces over symbolic sizes, and the bounded cache that holds them."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
import pytest

from clgen.ir.cache import BoundedCache
from clgen.ir.symbolic import Trace, largest, opaque, value_of


@dataclass(frozen=True)
class Record:
    count: int
    rest: tuple


FUNCTIONS = {
    "arithmetic": lambda a, b: (-(-a // 4), a * b % 7, 3 - a, a << 2, (a | b) & 6, a.bit_length(), divmod(20, b)),
    "branch": lambda a, b: [a - b] if a > b else [b, 2 * a],
    "truth": lambda a, b: (b if a % 2 else -b,),
    "index": lambda a, b: ("xyz"[a % 3], b),
    "text": lambda a, b: (f"{a:02}", b + 1),
    "loop": lambda a, b: tuple(b * step for step in range(a // 3)),
    "key": lambda a, b: ({2: "two"}.get(a, "other"), b),
    "library": lambda a, b: (math.isqrt(a), math.prod((a, b)), sorted((a, b))),
    "record": lambda a, b: Record(a + b, (Record(1, ()), largest(a, b))),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_trace_gives_the_function_s_result_or_declines(name):
    function, pairs = FUNCTIONS[name], list(itertools.product(range(2, 9), repeat=2))
    for seen in pairs:
        trace = Trace(seen)
        result = function(*trace.sizes)
        with_sizes = trace.function(result)
        assert value_of(result) == with_sizes(*seen) == function(*seen)
        answers = {sizes: answer for sizes in pairs if (answer := with_sizes(*sizes)) is not None}
        assert answers == {sizes: function(*sizes) for sizes in answers}


def test_arithmetic_and_opaque_functions_serve_all_sizes():
    trace = Trace((12, 18))
    first, second = trace.sizes
    with_sizes = trace.function((first * second + 1, opaque(math.gcd)(first, second), largest(first, second)))
    assert with_sizes(35, 14) == (491, 7, 35)


def test_numpy_cannot_swallow_a_symbol():
    with pytest.raises(TypeError):
        np.asarray(Trace([3]).sizes[0])


def test_a_bounded_cache_keeps_what_is_in_use():
    losses = []
    cache = BoundedCache(4, on_loss=lambda: losses.append(None))
    cache.keep("hot", "value")
    for key in range(100):
        cache.keep(key, True)
        assert cache.get("hot") == "value" and len(cache) <= 8
    assert cache.get(0) is None and losses


def test_a_heavy_entry_counts_for_more():
    cache = BoundedCache(10, weigh=len)
    for key in range(9):
        cache.keep(key, "x" * 5)
    assert len(cache) <= 4
