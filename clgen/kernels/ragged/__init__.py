"""The ragged family: batches whose members differ in length, as in embedding bags and the CTC loss."""

from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.layout import Operand
from clgen.kernels.contract import Family, Problem
from clgen.kernels.ragged.alignment import AlignmentProblem
from clgen.kernels.ragged.bags import BagProblem

__all__ = ["FAMILY", "AlignmentProblem", "BagProblem"]


def _examples(dtype: DType) -> dict[str, Problem]:
    table, scores = Operand(dtype, (9, 12), (1, 11), aligned=False), Operand.dense(dtype, (13, 3, 5), (1, 0, 2))
    return {
        "bag_sum": BagProblem(Operand.dense(dtype, (9, 12)), dtypes.int64, 41, 7, weighted=True),
        "bag_max": BagProblem(table, dtypes.int32, 41, 7, "max", has_last_offset=True, skipped=2),
        "alignment": AlignmentProblem(scores, 4, blank=1),
        "alignment_reversed": AlignmentProblem(scores, 4, reverse=True),
    }


def _workloads(dtype: DType, device: DeviceInfo) -> list[Problem]:
    bags, batch = (256, 4) if device.is_cpu else (8192, 32)
    return [
        BagProblem(Operand.dense(dtype, (32768, 128)), dtypes.int64, 32 * bags, bags),
        AlignmentProblem(Operand.dense(dtype, (400, batch, 32)), 100),
    ]


FAMILY = Family("ragged", (BagProblem, AlignmentProblem), _examples, _workloads, dtypes.FLOATS)
