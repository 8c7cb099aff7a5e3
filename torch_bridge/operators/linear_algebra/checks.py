"""torch's checks on sizes and failures. Those on dtypes and ranks come from the CPU's operators, on single elements."""

from torch import Tensor

from clgen.ir.layout import Shape
from torch_bridge.dispatch import aten, broadcast_shape


def check_square(name: str, x: Tensor) -> None:
    if x.size(-1) != x.size(-2):
        raise RuntimeError(
            f"{name}: A must be batches of square matrices, but they are {x.size(-2)} by {x.size(-1)} matrices"
        )


def system_batch(name: str, matrix: Tensor, sides: Tensor, left: bool = True) -> Shape:
    """The batch of the solutions of AX = B, or of XA = B."""
    check_square(name, matrix)
    if matrix.size(-1) != sides.size(-2 if left else -1):
        raise RuntimeError(
            f"{name}: Incompatible shapes of A and B for the equation {'AX' if left else 'XA'} = B "
            f"({matrix.size(-2)}x{matrix.size(-1)} and {sides.size(-2)}x{sides.size(-1)})"
        )
    return broadcast_shape(sides.shape[:-2], matrix.shape[:-2])


def check_pivots(name: str, packed: Tensor, pivots: Tensor) -> None:
    shape = [*packed.shape[:-2], min(packed.shape[-2:])]
    if list(pivots.shape) != shape:
        raise RuntimeError(
            f"{name}: Expected pivots of shape {shape} for LU of shape {list(packed.shape)}, got {list(pivots.shape)}"
        )


def check_info(name: str, info: Tensor) -> None:
    """Raises for the first matrix whose factorisation failed. Waits for the device."""
    aten._linalg_check_errors(info, name, is_matrix=not info.dim())
