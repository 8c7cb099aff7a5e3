"""An answer that is filled in for a class of shapes is the one that the problem itself gives."""

import pytest

from clgen import kernels
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.plan import Scalar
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
