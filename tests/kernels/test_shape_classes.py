"""An answer that is filled in for a class of shapes is the one that the problem itself gives."""

import pytest

from clgen import kernels
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.expressions import element
from clgen.ir.layout import Operand
from clgen.ir.plan import Scalar
from clgen.kernels.broadcast import BroadcastProblem
from clgen.selection.shape_classes import ByShapeClass

DEVICES = {
    "gpu": DeviceInfo(),
    "cpu": DeviceInfo(type="cpu", compute_units=2, max_group_size=1024, float_vector_width=8),
    "matrix": DeviceInfo(compute_units=132, max_group_size=1024, local_memory=49152, matrix_unit="hopper"),
}


def comparable(plan):
    def arguments(launch):
        return [(each.index, each.pack(1)) if isinstance(each, Scalar) else each for each in launch.arguments]

    return plan.scratch_bytes, [(each.source, each.groups, each.group_size, arguments(each)) for each in plan.launches]


@pytest.mark.parametrize("name", kernels.FAMILY_NAMES)
@pytest.mark.parametrize("kind", ["gpu", *(pytest.param(kind, marks=pytest.mark.sweep) for kind in ("cpu", "matrix"))])
def test_every_family_plans_alike_by_class(name, kind):
    family, device = kernels.family(name), DEVICES[kind]
    examples = list(family.examples(dtypes.float32).values())[:6]
    relatives = [problem for example in examples for problem in example.variations()]
    for problem in [*examples, *relatives, *family.workloads(dtypes.float32, device)]:
        by_class, settings = ByShapeClass(problem), problem.default(device)
        assert by_class.shape_class() == problem.shape_class()
        assert by_class.default(device) == settings and by_class.allows(settings, device)
        assert comparable(by_class.plan(settings, device)) == comparable(problem.plan(settings, device))


def test_blocks_follow_the_sizes_of_each_transposition():
    device, x = DEVICES["gpu"], element(0, dtypes.float16)
    for shape in (8, 1500, 768), (2, 4096, 320), (3, 768, 1500), (5, 64, 808), (7, 9, 1280):
        source, target = (Operand.dense(dtypes.float16, shape, order) for order in ((0, 2, 1), None))
        problem = BroadcastProblem((x,), (source,), (target,))
        settings = {**problem.default(device), "block_bytes": 64}
        assert ByShapeClass(problem).borrowed(settings, device) == settings
        assert comparable(ByShapeClass(problem).plan(settings, device)) == comparable(problem.plan(settings, device))
