"""The ragged family: batches whose members differ in length, as in embedding bags, CTC and grouped products."""

from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.layout import Operand
from clgen.kernels.contract import Family, Problem
from clgen.kernels.ragged.alignment import AlignmentProblem
from clgen.kernels.ragged.bags import BagProblem
from clgen.kernels.ragged.grouped import GroupedProblem

__all__ = ["FAMILY", "AlignmentProblem", "BagProblem", "GroupedProblem"]


def _experts(dtype: DType, groups: int, rows: int, columns: int, depth: int) -> GroupedProblem:
    weights, offsets = Operand.dense(dtype, (groups, depth, columns), (0, 2, 1)), Operand.dense(dtypes.int32, (groups,))
    return GroupedProblem(Operand.dense(dtype, (rows, depth)), weights, offsets, Operand.dense(dtype, (rows, columns)))


def _weight_gradient(forward: GroupedProblem) -> GroupedProblem:
    weights = forward.right.permute((0, 2, 1))
    return GroupedProblem(forward.output.permute((1, 0)), forward.left, forward.offsets, weights)


def _examples(dtype: DType) -> dict[str, Problem]:
    table, scores = Operand(dtype, (9, 12), (1, 11), aligned=False), Operand.dense(dtype, (13, 3, 5), (1, 0, 2))
    return {
        "bag_sum": BagProblem(Operand.dense(dtype, (9, 12)), dtypes.int64, 41, 7, weighted=True),
        "bag_max": BagProblem(table, dtypes.int32, 41, 7, "max", has_last_offset=True, skipped=2),
        "alignment": AlignmentProblem(scores, 4, blank=1),
        "alignment_reversed": AlignmentProblem(scores, 4, reverse=True),
        "grouped": _experts(dtype, 5, 83, 40, 24),
        "grouped_few_rows": _experts(dtype, 11, 6, 21, 72),
        "grouped_depth": _weight_gradient(_experts(dtype, 3, 83, 40, 24)),
    }


def _workloads(dtype: DType, device: DeviceInfo) -> list[Problem]:
    bags, batch = (256, 4) if device.is_cpu else (8192, 32)
    groups, tokens, width = (8, 512, 256) if device.is_cpu else (32, 8192, 1024)
    return [
        BagProblem(Operand.dense(dtype, (32768, 128)), dtypes.int64, 32 * bags, bags),
        AlignmentProblem(Operand.dense(dtype, (400, batch, 32)), 100),
        _experts(dtype, groups, tokens, width, width),
        _experts(dtype, groups, 4, width, width),
    ]


FAMILY = Family("ragged", (BagProblem, AlignmentProblem, GroupedProblem), _examples, _workloads, dtypes.FLOATS)
