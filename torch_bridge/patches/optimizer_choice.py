"""Adam, AdamW and SGD take their fused form when a program names neither `foreach` nor `fused`.

torch then chooses the form itself, and has no hook for a device's preference. Its choice for Adam is eight list
operators and a temporary as large as the model, which make the optimizer a quarter of a light step's host time.
"""

import functools
import importlib
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

import torch
from torch.autograd import forward_ad

from torch_bridge import state
from torch_bridge.tensors import PLAIN_TENSORS

_DTYPES = frozenset((torch.float32, torch.float64))  # in 16 bits, the other forms' rounding of each stage would show
_OTHER_FORMS = ("capturable", "differentiable", "has_sparse_grad")
# The fused operators refuse what the other forms let pass, such as 1 for True, or an array of one number.
_FLAGS = frozenset(("amsgrad", "maximize", "nesterov"))
_NUMBERS = frozenset(("beta1", "beta2", "dampening", "eps", "lr", "momentum", "weight_decay"))


def _suits_fusing(lists: Sequence[Sequence[Any]], options: dict[str, Any]) -> bool:
    """`lists` are the parameters, their gradients and each kind of state."""
    # The optimizers give both by keyword. Any other call of these public functions is left as it is.
    if not lists or options.get("foreach", True) is not None or options.get("fused", True) is not None:
        return False
    if any(map(options.get, _OTHER_FORMS)) or forward_ad._current_level >= 0:
        return False
    for name, value in options.items():
        if not isinstance(value, bool if name in _FLAGS else (int, float) if name in _NUMBERS else object):
            return False
    # SGD's buffers are None at a parameter's first step, which the fused form allows for all of them or for none.
    kinds = [set(map(type, tensors)) for tensors in lists]
    return (
        all(each <= PLAIN_TENSORS or each == {type(None)} for each in kinds)
        and set(map(attrgetter("device"), lists[0])) == {state.torch_device()}
        and _DTYPES.issuperset(map(attrgetter("dtype"), lists[0]))
    )


def _preferring_fused(step: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(step)
    def step_fused_by_default(*lists: Any, **options: Any) -> None:
        if not torch.compiler.is_compiling() and _suits_fusing(lists, options):
            options["fused"] = True
        step(*lists, **options)

    step_fused_by_default.__prepare_scriptable__ = lambda: step  # type: ignore[attr-defined]
    return step_fused_by_default


def install() -> None:
    for name in ("adam", "sgd"):  # AdamW is an Adam
        module = importlib.import_module(f"torch.optim.{name}")
        step = _preferring_fused(getattr(module, name))
        setattr(module, name, step)
        setattr(importlib.import_module("torch.optim._functional"), name, step)  # or pickle would refuse that one
