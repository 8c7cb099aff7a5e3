"""The QR factorisation, and products of Householder reflections."""

from torch import Tensor

from torch_bridge.dispatch import Planner, aten, on_cpu, planned
from torch_bridge.operators.linear_algebra import steps


@planned(aten.geqrf.default, casts=True)
def packed_qr(plan: Planner, x: Tensor) -> tuple[Tensor, Tensor]:
    on_cpu(aten.geqrf.default, x)
    packed, scales = steps.working_copy(plan, x), plan.empty((*x.shape[:-2], min(x.shape[-2:])), x.dtype)
    steps.qr(plan, packed, scales)
    return packed, scales


@planned(aten.linalg_qr.default)
def qr(plan: Planner, x: Tensor, mode: str = "reduced") -> tuple[Tensor, Tensor]:
    on_cpu(aten.linalg_qr.default, x, mode)
    *batch, rows, columns = x.shape
    packed, scales = packed_qr.planner(plan, x)
    inner = rows if mode == "complete" else min(rows, columns)
    triangle = steps.triangle(plan, steps.matrices(plan, (*batch, inner, columns), x.dtype), packed, upper=True)
    if mode == "r":
        return plan.empty((0,), x.dtype), triangle
    basis = steps.identity(plan, (*batch, rows, inner), x.dtype)
    steps.reflect(plan, basis, packed, scales)
    return basis, triangle


def _require(name: str, conditions: dict[str, bool]) -> None:
    for message, holds in conditions.items():
        if not holds:
            raise RuntimeError(f"{name}: {message}")


@planned(aten.linalg_householder_product.default, casts=True)
def householder_product(plan: Planner, vectors: Tensor, scales: Tensor) -> Tensor:
    on_cpu(aten.linalg_householder_product.default, vectors, scales)
    conditions = {
        "input.shape[-2] must be greater than or equal to input.shape[-1]": vectors.size(-2) >= vectors.size(-1),
        "input.shape[-1] must be greater than or equal to tau.shape[-1]": vectors.size(-1) >= scales.size(-1),
        "Expected batch dimensions of tau to be equal to input.shape[:-2]": scales.shape[:-1] == vectors.shape[:-2],
    }
    _require("torch.linalg.householder_product", conditions)
    result = steps.identity(plan, vectors.shape, vectors.dtype)
    steps.reflect(plan, result, vectors, scales)
    return result


@planned(aten.ormqr.default)
def multiply_by_q(
    plan: Planner, vectors: Tensor, scales: Tensor, x: Tensor, left: bool = True, adjoint: bool = False
) -> Tensor:
    _require("torch.ormqr", {"input must have at least 2 dimensions.": vectors.dim() >= 2})
    _require("torch.ormqr", {"other must have at least 2 dimensions.": x.dim() >= 2})
    side = -2 if left else -1
    conditions = {
        f"other.shape[{side}] must be equal to input.shape[-2]": x.size(side) == vectors.size(-2),
        f"tau.shape[-1] must be equal to min(other.shape[{side}], input.shape[-1])": (
            scales.shape[-1:] == (min(vectors.shape[-2:]),)
        ),
        "Expected batch dimensions of tau to be equal to input.shape[:-2]": scales.shape[:-1] == vectors.shape[:-2],
        "Expected batch dimensions of other to be equal to input.shape[:-2]": x.shape[:-2] == vectors.shape[:-2],
    }
    _require("torch.ormqr", conditions)
    on_cpu(aten.ormqr.default, vectors, scales, x)
    result = steps.working_copy(plan, x)
    if left:
        steps.reflect(plan, result, vectors, scales, adjoint)
    else:  # the transpose of Q is the adjoint of its conjugate
        steps.reflect(plan, result.mT, steps.conjugated(plan, vectors), steps.conjugated(plan, scales), not adjoint)
    return result
