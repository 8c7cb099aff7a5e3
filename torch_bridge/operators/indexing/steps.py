"""The steps and checks that indexing operators are made of."""

import inspect
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from clgen.kernels.index import GatherProblem, ScatterProblem
from torch_bridge.compat import private
from torch_bridge.compat.private import OpOverload
from torch_bridge.dispatch import Planner, operand, planned
from torch_bridge.dispatch.calls import refuse_float8
from torch_bridge.dispatch.registry import out_names, variants


def gather(
    plan: Planner, name: str, table: Tensor, indices: Sequence[Tensor], result: Tensor, wraps: bool = False
) -> None:
    """`table` has a dimension for each index tensor, and then those of `result`; see GatherProblem."""
    _refuse_empty_table(name, table, indices, result.shape, wraps)
    problem = GatherProblem(name, operand(table), tuple(map(operand, indices)), operand(result), wraps)
    plan.run(problem, [*indices, table], [result])


def scatter(
    plan: Planner,
    name: str,
    table: Tensor,
    indices: Sequence[Tensor],
    shape: Sequence[int],
    source: Any,
    scale: Any = None,
    **options: Any,
) -> None:
    """`source` is a tensor that broadcasts to `shape`, or a number. The options are those of ScatterProblem."""
    _refuse_empty_table(name, table, indices, shape, options.get("wraps", False))
    if options.get("reduction", "store") != "store":
        refuse_float8(f"{name} with a reduction", table)
    if isinstance(source, Tensor):
        inputs, scalars = [*indices, source], [] if scale is None else [scale]
        options |= {"source": operand(source), "scaled": scale is not None}
    else:
        inputs, scalars = list(indices), [source]
    problem = ScatterProblem(name, operand(table), tuple(map(operand, indices)), tuple(shape), **options)
    plan.run(problem, inputs, [table], scalars)


def _refuse_empty_table(name: str, table: Tensor, indices: Sequence[Tensor], shape: Sequence[int], wraps: bool) -> None:
    if math.prod(shape) and 0 in table.shape[: len(indices)]:
        # torch's operators that take negative indices are also those that raise IndexError here.
        raise (IndexError if wraps else RuntimeError)(f"{name}(): index is out of bounds for dimension with size 0")


def table_along(x: Tensor, dim: int, shape: Sequence[int]) -> Tensor:
    """`x` as a table whose dimension `dim` is indexed, and whose others follow the positions of `shape`."""
    sizes = [1 if at == dim else size for at, size in enumerate(shape)]
    return x.as_strided((x.size(dim), *sizes), (x.stride(dim), *x.stride()))


def check_index_dtype(name: str, index: Tensor) -> None:
    if index.dtype not in (torch.int32, torch.int64):
        raise RuntimeError(f"{name}(): Expected dtype int32/int64 for index, but got {index.dtype}")


def check_source_dtype(name: str, x: Tensor, source: Tensor) -> None:
    if source.dtype != x.dtype:
        raise RuntimeError(f"{name}(): Expected self.dtype to be equal to src.dtype, not {x.dtype} and {source.dtype}")


@dataclass(frozen=True, eq=False)
class Update:
    """How an operator that changes some elements of its first argument was called."""

    in_place: bool
    deterministic: bool

    def target(self, plan: Planner, x: Tensor, *read: Any, keeps_strides: bool = False) -> Tensor:
        """The tensor to change: `x`, which must not overlap what is `read`, or a copy."""
        if not self.in_place:
            return plan.copy(plan.empty_like(x) if keeps_strides else plan.empty(x.shape, x.dtype), x)
        for other in read:
            if isinstance(other, Tensor):
                plan.keep_apart(x, other)
        return x


def updating(
    *overloads: OpOverload, scalars: Collection[str] = (), takes_float8: bool = False
) -> Callable[[Callable[..., Any]], None]:
    """Declares all forms of functional `overloads` from a planner that takes an `Update` before their arguments."""

    def decorate(planner: Callable[..., Any]) -> None:
        def declare(forms: Sequence[OpOverload], in_place: bool) -> None:
            def form(plan: Planner, *arguments: Any, **keywords: Any) -> Any:
                return planner(plan, Update(in_place, private.is_deterministic()), *arguments, **keywords)

            first, _, *others = inspect.signature(planner).parameters.values()
            form.__name__, form.__signature__ = planner.__name__, inspect.Signature([first, *others])  # type: ignore[attr-defined]
            planned(*forms, scalars=scalars, setting=private.is_deterministic, takes_float8=takes_float8)(form)

        declare(overloads, in_place=False)
        declare([variant for overload in overloads for variant in variants(overload) if not out_names(variant)], True)

    return decorate
