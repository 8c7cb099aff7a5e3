"""The gated linear unit: pointwise over the two halves of one dimension."""

from torch import Tensor

from clgen.ir.expressions import Expression
from torch_bridge.dispatch import Leaves, Planner, aten, elementwise_strides, on_cpu, planned, wrap_dim
from torch_bridge.operators.pointwise.activations import sigmoid


def _halves(x: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    if not x.dim():
        raise RuntimeError("glu does not support 0-dimensional tensors")
    dim = wrap_dim(dim, x.dim())
    half, odd = divmod(x.shape[dim], 2)
    if odd:
        raise RuntimeError(f"Halving dimension must be even, but dimension {dim} is size {x.shape[dim]}")
    on_cpu(lambda tensor: aten.glu.default(tensor.new_ones(2)), x)
    return x.narrow(dim, 0, half), x.narrow(dim, half, half)


@planned(aten.glu.default)
def glu(plan: Planner, x: Tensor, dim: int = -1) -> Tensor:
    values, gates = _halves(x, dim)
    result = plan.empty(values.shape, x.dtype, elementwise_strides(values.shape, [values, gates]))
    return plan.map(lambda value, gate: value * sigmoid(gate), result, values, gates)


@planned(aten.glu_backward.default)
def glu_backward(plan: Planner, gradient: Tensor, x: Tensor, dim: int) -> Tensor:
    leaves = Leaves()
    value, gate = map(leaves.read, _halves(x, dim))
    through: Expression = leaves.read(plan.cast(gradient, x.dtype)) * sigmoid(gate)
    result = plan.empty(x.shape, x.dtype)
    plan.broadcast(_halves(result, dim), [through, through * value * (1 - sigmoid(gate))], leaves)
    return result
