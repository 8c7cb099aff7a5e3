"""The recursion of connectionist temporal classification (CTC), over all alignments of targets with time steps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from clgen.errors import ProblemError
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.expressions.evaluation import widen
from clgen.ir.layout import Array, Operand
from clgen.ir.plan import Plan
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.contract import Problem, Sample, ShapeClass
from clgen.kernels.sizing import default_group_size, group_sizes
from clgen.kernels.space import Grid, Settings, Space


@dataclass(frozen=True)
class AlignmentProblem(Problem):
    """`scores[time, sequence, class]` are log-probabilities. A sequence's states are its targets between blanks.

    The other inputs are dense int64: `targets[sequence, longest]`, and `lengths[sequence, 2]`, of time and of targets.
    The outputs are dense, in the compute dtype: each sequence's negative log-likelihood, and
    `lattice[sequence, time, state]`, the log-probability of the paths up to and including a state. With `reverse` it
    is that of the paths after it. Beyond the lengths it is minus infinity. A bad target raises an IndexError.
    """

    scores: Operand
    longest: int
    blank: int = 0
    reverse: bool = False

    family = "ragged"
    template_folders = ("ragged",)

    def __post_init__(self) -> None:
        if self.scores.dtype.kind != "float" or len(self.scores.shape) != 3 or self.longest < 0:
            raise ProblemError(f"cannot align {self.longest} targets with {self.scores.dtype} {self.scores.shape}")
        if not 0 <= self.blank < self.scores.shape[2]:
            raise ProblemError(f"the blank, {self.blank}, is not one of the {self.scores.shape[2]} classes")

    @property
    def inputs(self) -> tuple[Operand, ...]:
        batch = self.scores.shape[1]
        return self.scores, Operand.dense(dtypes.int64, (batch, self.longest)), Operand.dense(dtypes.int64, (batch, 2))

    @property
    def outputs(self) -> tuple[Operand, ...]:
        (steps, batch, _), real = self.scores.shape, self.scores.dtype.compute
        return Operand.dense(real, (batch,)), Operand.dense(real, (batch, steps, 2 * self.longest + 1))

    def describe(self) -> str:
        return f"align {'×'.join(map(str, self.scores.shape))} with {self.longest} targets{' reversed' * self.reverse}"

    def shape_class(self) -> ShapeClass:
        return ShapeClass("alignment", (self.scores.shape[1] or 1, 2 * self.longest + 1))

    def space(self, device: DeviceInfo) -> Space:
        return Space(Grid({"group_size": group_sizes(device)}))

    def default(self, device: DeviceInfo) -> Settings:
        return {"group_size": default_group_size(device)}

    def plan(self, settings: Settings, device: DeviceInfo) -> Plan:
        batch, states, real = self.scores.shape[1], 2 * self.longest + 1, self.scores.dtype.compute
        if not batch:
            return Plan()
        kernel = KernelBuilder("alignment", device, self.inputs + self.outputs, 2 * batch * states)
        names = "scores", "targets", "lengths", "losses", "lattice"
        kernel.operands(dict(zip(names, self.inputs + self.outputs, strict=True)), len(self.inputs))
        kernel.output("recent", len(names), real)
        launch = kernel.launch("ragged/alignment.mako", batch, int(settings["group_size"]), problem=self)
        return Plan((launch,), (2 * batch * states * real.itemsize,))

    def sample(self, generator: np.random.Generator) -> Sample:
        steps, batch, classes = self.scores.shape
        targets = (self.blank + generator.integers(1, max(classes, 2), (batch, self.longest))) % classes
        lengths = generator.integers((steps // 2, 0), (steps + 1, self.longest + 1), (batch, 2))
        return Sample([-generator.uniform(0.1, 3, self.scores.shape), targets, lengths])

    def reference(self, sample: Sample) -> Sequence[Array]:
        scores, targets, lengths = widen(sample.inputs[0]), *sample.inputs[1:]
        losses, lattice = np.zeros(len(lengths)), np.full(self.outputs[1].shape, -np.inf)
        order = slice(None, None, -1 if self.reverse else 1)
        for sequence, (steps, count) in enumerate(lengths):
            labels = np.full(2 * count + 1, self.blank)
            labels[1::2] = targets[sequence, :count][order]
            moves = (
                np.eye(len(labels)) + np.eye(len(labels), k=1) + np.eye(len(labels), k=2) * (labels[:, None] != labels)
            )
            paths = np.where(np.arange(len(labels)) == 0, 0, -np.inf)
            for time in range(steps)[order]:
                arriving = np.logaddexp.reduce(np.where(moves, paths[:, None], -np.inf), 0)
                paths = arriving + scores[time, sequence, labels]
                lattice[sequence, time, : len(labels)] = arriving[::-1] if self.reverse else paths
            losses[sequence] = -np.logaddexp.reduce(paths[-2:])
        return [losses, lattice]

    def variations(self) -> Sequence[Problem]:
        return [
            replace(self, scores=self.scores.resized(shape, aligned=False), longest=longest, blank=1)
            for shape, longest in (((90, 3, 7), 41), ((1, 2, 2), 0))
        ]
