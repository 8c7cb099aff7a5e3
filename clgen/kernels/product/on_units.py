"""What the products on matrix units share, whether they run on fragments or on warpgroups."""

from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.kernels.product.contraction import Contraction
from clgen.kernels.product.loader import Access

FLOAT_ARITHMETICS = {dtypes.float16: "f16", dtypes.bfloat16: "bf16"}  # of the floats that units take as they are
ITEM_BYTES = {"i8": 1, "f16": 2, "bf16": 2, "tf32": 4, "split": 4}
# Splitting adds a fixed error, which only from this depth on is below that of the plain kernel's many roundings.
SHORTEST_SPLIT_DEPTH = 128
ROW_PADDING = 8  # floats after each row of sums in local memory, which spreads a warp's stores over the banks


def arithmetic(product: Contraction, device: DeviceInfo) -> str | None:
    """What the units multiply: "i8", "bf16", "f16", "tf32", or "split": a float32 as the sum of two tf32 parts."""
    dtype = product.dtype
    if dtype is not dtypes.float32:
        return "i8" if dtype is dtypes.int8 else FLOAT_ARITHMETICS.get(dtype)
    if product.prologues:  # a split sum that is not finite is computed again, from factors in memory
        return None
    if product.precision == "tf32":
        return "tf32"
    return "split" if device.splits_float32 and product.sizes[3] >= SHORTEST_SPLIT_DEPTH else None


def is_streamed(product: Contraction) -> bool:
    """Whether both factors can be read in vectors."""
    return all(Access.of(product.for_tiles(), factor, 8).width > 1 for factor in ("left", "right"))


def longest_run(product: Contraction) -> int:
    """Of the results in one store."""
    return 4 if product.operands["output"].dtype.itemsize > 2 else 8
