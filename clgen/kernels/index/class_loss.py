"""The negative log-likelihood loss: a gather of one score for each target, and their weighted sum."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clgen.errors import ProblemError
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.expressions.evaluation import convert
from clgen.ir.layout import Array, Operand, axes_of, ceil_div, merge_axes
from clgen.ir.plan import Launch, Plan
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.contract import Problem, Sample, ShapeClass, random_values
from clgen.kernels.sizing import default_group_size, group_sizes
from clgen.kernels.space import Grid, Settings, Space


@dataclass(frozen=True)
class ClassLossProblem(Problem):
    """`-weights[target] * scores[target, p]` for each position `p` of `targets`; 0 where the target is `ignored`.

    A call's addresses are the scores', the targets', any weights', the loss's and that of the targets' total
    weight, which is 0 without a reduction. A mean divides by that weight.
    """

    operator: str
    scores: Operand
    targets: Operand
    weights: Operand | None
    loss: Operand
    reduction: str = "mean"  # or "sum", "none"
    ignored: int = -100

    family = "index"
    template_folders = ("index",)

    def __post_init__(self) -> None:
        dtype, shape = self.scores.dtype, self.targets.shape
        if dtype.kind != "float" or not self.targets.dtype.is_integer:
            raise ProblemError(
                f"a class loss needs float scores and integer targets, not {dtype}, {self.targets.dtype}"
            )
        if not self.scores.shape or self.scores.shape[1:] != shape:
            raise ProblemError(f"scores of shape {self.scores.shape} do not fit targets of shape {shape}")
        if self.weights and (self.weights.dtype, self.weights.shape) != (dtype, self.scores.shape[:1]):
            raise ProblemError(f"the weights must be {self.scores.shape[0]} numbers of {dtype}")
        if self.reduction not in ("none", "sum", "mean"):
            raise ProblemError(f"unknown reduction {self.reduction!r}; choose from none, sum, mean")
        if (self.loss.dtype, self.loss.shape) != (dtype, shape if self.reduction == "none" else ()):
            raise ProblemError(f"a {self.loss.dtype} loss of shape {self.loss.shape} does not fit its arguments")

    @property
    def inputs(self) -> tuple[Operand, ...]:
        return (self.scores, self.targets, self.weights) if self.weights else (self.scores, self.targets)

    @property
    def outputs(self) -> tuple[Operand, ...]:
        return self.loss, Operand.dense(self.loss.dtype, ())

    @property
    def bytes(self) -> int:
        return self.targets.bytes + self.targets.size * self.scores.dtype.itemsize + self.loss.bytes

    def describe(self) -> str:
        return f"{self.operator} {self.reduction} {self.targets.size} of {self.scores.shape[0]} classes"

    def shape_class(self) -> ShapeClass:
        return ShapeClass(f"class loss {'kept' if self.reduction == 'none' else 'summed'}", (self.targets.size or 1,))

    def space(self, device: DeviceInfo) -> Space:
        return Space(Grid({"group_size": group_sizes(device), "items_per_thread": (1, 4, 16, 64, 256)}))

    def default(self, device: DeviceInfo) -> Settings:
        return {"group_size": default_group_size(device), "items_per_thread": 64 if device.is_cpu else 4}

    def plan(self, settings: Settings, device: DeviceInfo) -> Plan:
        group_size, items = int(settings["group_size"]), int(settings["items_per_thread"])
        terms, sums = self.targets.size, self.reduction != "none"
        launches: list[Launch] = []
        scratch: list[int] = []
        while True:
            groups = max(ceil_div(terms, group_size * items), 1)
            is_last = groups == 1 or not sums
            launches.append(self._launch(device, group_size, groups, terms, len(launches), is_last))
            if is_last:
                return Plan(tuple(launches), tuple(scratch))
            scratch.append(2 * groups * self.scores.dtype.compute.itemsize)
            terms, items = groups, 256

    def sample(self, generator: np.random.Generator) -> Sample:
        dtype, classes = self.scores.dtype, self.scores.shape[0]
        scores = -np.abs(random_values(dtype, self.scores.shape, generator))
        targets = generator.integers(0, classes, self.targets.shape)
        targets = np.where(generator.random(self.targets.shape) < 0.1, self.ignored, targets)
        return Sample([scores, targets, generator.uniform(0.5, 2, classes)][: len(self.inputs)])

    def reference(self, sample: Sample) -> Sequence[Array]:
        scores, targets, *given = sample.inputs
        kept = targets != self.ignored
        targets = np.where(kept, targets, 0)
        weights = kept * (convert(given[0], dtypes.float64)[targets] if given else 1.0)
        losses = np.where(kept, -weights * convert(np.take_along_axis(scores, targets[None], 0)[0], dtypes.float64), 0)
        if self.reduction == "none":
            return [losses, np.zeros(()) if self.targets.shape else weights]
        return [losses.sum() / (weights.sum() if self.reduction == "mean" else 1), weights.sum()]

    def variations(self) -> Sequence[Problem]:
        def resized(size: int, aligned: bool) -> "ClassLossProblem":
            shape = ((1,) * len(self.targets.shape) + (3, size))[2:]
            return replace(
                self,
                scores=self.scores.resized((7, *shape), aligned),
                targets=self.targets.resized(shape, aligned),
                weights=self.weights and self.weights.resized((7,), aligned),
                loss=self.loss.resized(shape, aligned) if self.reduction == "none" else self.loss,
            )

        return [resized(5003, True), resized(37, False)]

    def _launch(
        self, device: DeviceInfo, group_size: int, groups: int, terms: int, stage: int, is_last: bool
    ) -> Launch:
        """Stage 0 reads the scores. Each later one reads the sums that the groups before it left in scratch memory."""
        dtype: DType = self.scores.dtype
        loss_slot = len(self.inputs)
        kernel = KernelBuilder("class_loss", device, [*self.inputs, self.loss], 2 * terms + groups * group_size)
        kernel.size("term_count", terms)
        if stage:
            kernel.input("earlier", loss_slot + 1 + stage, dtype.compute)
        else:
            for slot, (name, operand) in enumerate(zip(("scores", "targets", "weights"), self.inputs, strict=False)):
                kernel.input(name, slot, operand.dtype)
        if is_last:
            kernel.output("loss", loss_slot, dtype)
            kernel.output("total_weight", loss_slot + 1, dtype)
        else:
            kernel.output("partials", loss_slot + 2 + stage, dtype.compute)
        strides = {"scores": self.scores.strides[1:], "targets": self.targets.strides}
        if self.reduction == "none":
            strides["loss"] = self.loss.strides
        walk = kernel.walk("term", merge_axes(axes_of(self.targets.shape, strides), "targets"), generic=True)
        context: dict[str, Any] = {
            "problem": self,
            "dtype": dtype,
            "walk": walk,
            "is_first": not stage,
            "is_last": is_last,
        }
        return kernel.launch("index/class_loss.mako", groups, group_size, int64=dtypes.int64, **context)
