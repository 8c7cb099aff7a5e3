"""A family of one kernel, y = 2x, whose settings choose a fault. Every faulty variant is faster than the default."""

from dataclasses import dataclass, replace
from pathlib import Path

from mako.template import Template

from clgen.errors import DeviceLimitError
from clgen.ir import dtypes
from clgen.ir.layout import Operand, ceil_div
from clgen.ir.plan import Plan
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.contract import Problem, ShapeClass
from clgen.kernels.space import Grid, Space

GROUP = 32
KERNEL = Template("""
const index_t at = get_global_id(0);
% if mode == "build_error":
this is not C;
% elif mode == "crash":
*(__global volatile float *)(size_t)zero = 1;
% elif mode == "hang":
while (at == 0 && ((__global volatile const float *)x)[0] != 1234.5f) {}
% elif mode == "overrun":
if (at == 0) y[count] = 0;
% elif mode == "clobber":
if (at == 0) ((__global float *)x)[-1] = 0;
% endif
if (at < ${"count / 32 * 32" if mode == "edge" else "count"}) {
  volatile float value = x[at];
  for (int turn = 0; turn < delay; turn++) value = value;
  y[at] = 2 * value;
}
""")


@dataclass(frozen=True)
class Doubling(Problem):
    """The first of `modes` is the default. `marker` is a file that is made just before a hang."""

    modes: tuple[str, ...]
    size: int = 2048
    tags: int = 1
    marker: str = ""

    family = "doubling"
    template_folders = ()

    @property
    def inputs(self):
        return (Operand.dense(dtypes.float32, (self.size,)),)

    outputs = inputs

    def describe(self):
        return str(self.size)

    def shape_class(self):
        return ShapeClass("all", (self.size,))

    def space(self, device):
        return Space(Grid({"mode": self.modes, "tag": tuple(range(self.tags))}))

    def default(self, device):
        return {"mode": self.modes[0], "tag": 0}

    def plan(self, settings, device):
        mode = settings["mode"]
        if mode == "too_large":
            raise DeviceLimitError("more local memory than there is")
        if mode == "hang" and self.marker:
            Path(self.marker).touch()
        kernel = KernelBuilder("doubling", device, self.inputs)
        kernel.input("x", 0, dtypes.float32)
        kernel.output("y", 1, dtypes.float32)
        kernel.size("count", self.size)
        kernel.size("zero", 0)
        kernel.size("tag", settings["tag"])
        kernel.size("delay", {"slow": 1000, "twin": 1000, "slower": 10000, "good": 100}.get(mode, 0))
        return Plan((kernel.launch(KERNEL, ceil_div(self.size, GROUP), GROUP, mode=mode),))

    def reference(self, sample):
        return [2 * sample.inputs[0]]

    def variations(self):
        return [replace(self, size=77)]
