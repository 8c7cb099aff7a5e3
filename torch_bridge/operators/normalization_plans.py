"""What the normalisation operators share: their rules for dtypes, and the way from meta tensors to problems."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from clgen.kernels.norm.problem import RowProblem
from torch_bridge.dispatch import Planner, operand
from torch_bridge.operators.checks import check_floating

Tensors = Mapping[str, Tensor | None]


def run(
    plan: Planner,
    problem_type: Callable[..., RowProblem],
    tensors: Tensors,
    scalars: Sequence[Any] = (),
    **options: Any,
) -> None:
    """Launches a problem of the norm family, given tensors by the names of its fields."""
    present = {name: tensor for name, tensor in tensors.items() if tensor is not None}
    problem = problem_type(**{name: operand(tensor) for name, tensor in present.items()}, **options)
    ordered, split = [present[name] for name in problem.operands], len(problem.inputs)
    plan.run(problem, ordered[:split], ordered[split:], scalars)


def shaped(plan: Planner, shape: Sequence[int], **tensors: Tensor | None) -> dict[str, Tensor | None]:
    """The tensors in `shape`, which has the input's rank."""
    for name, tensor in tensors.items():
        if tensor is not None and tensor.numel() != (wanted := math.prod(shape)):
            raise RuntimeError(f"{name} should contain {wanted} elements not {tensor.numel()}")
    return {name: None if tensor is None else plan.reshape(tensor, shape) for name, tensor in tensors.items()}


def parameter_dtype(operator: str, x: Tensor, *parameters: Tensor | None) -> torch.dtype:
    """The one dtype of the parameters and statistics: the input's, or float32 beside a 16-bit input."""
    check_floating(operator, x)
    found = list(dict.fromkeys(parameter.dtype for parameter in parameters if parameter is not None)) or [x.dtype]
    if found != [x.dtype] and (found != [torch.float32] or x.element_size() != 2):
        raise RuntimeError(
            f"mixed dtype: the parameters of {operator} must all have the input's dtype, {x.dtype}, "
            f"or all be float32 for a 16-bit input, but got {', '.join(map(str, found))}"
        )
    return found[0]
