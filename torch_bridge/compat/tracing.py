"""The private parts of Dynamo and AOTAutograd that the compiler uses. Importing them takes seconds."""

from collections.abc import Callable
from typing import Any

from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._prims.rng_prims import run_and_save_rng_state, run_with_rng_state
from torch._subclasses.fake_tensor import unset_fake_temporarily

__all__ = [
    "aot_autograd",
    "min_cut_rematerialization_partition",
    "run_and_save_rng_state",
    "run_with_rng_state",
    "taking_a_list",
    "unset_fake_temporarily",
]


def taking_a_list(function: Callable[[list[Any]], list[Any]]) -> Callable[[list[Any]], list[Any]]:
    """Has AOTAutograd hand over a graph's arguments as one list, which it does not keep."""

    def run(arguments: list[Any]) -> list[Any]:
        return function(arguments)

    run._boxed_call = True  # type: ignore[attr-defined]
    return run
