"""Constants keep their names, types and values when they travel in vectors."""

import numpy as np
import pytest
from mako.template import Template

from clgen.ir import dtypes
from clgen.ir.plan import Plan
from clgen.kernels.builder import KernelBuilder
from tests.runtime.plans import download

STORE = Template("% for at, name in enumerate(names):\noutput[${at}] = ${name};\n% endfor")


@pytest.mark.parametrize(("count", "parameters"), [(7, 9), (8, 3), (17, 4), (19, 4), (41, 5)])
def test_every_constant_arrives(device, count, parameters):
    kernel = KernelBuilder("store", device.info, [])
    kernel.output("output", 0, dtypes.int64)
    values = [2**32 - 1 - at if at % 3 == 1 else at - 2**31 if at % 3 else at for at in range(count)]
    names = [
        kernel.constant(f"value{at}", value, dtypes.uint32) if at % 3 == 1 else kernel.size(f"value{at}", value)
        for at, value in enumerate(values)
    ]
    launch = kernel.launch(STORE, 1, 1, names=[*names, kernel.constant("wide", 2**40, dtypes.int64)])
    output = device.allocate(8 * (count + 1))
    device.prepare(Plan((launch,)))([output.address])
    assert download(device, output.address, count + 1, np.int64).tolist() == [*values, 2**40]
    assert len(launch.arguments) == parameters
