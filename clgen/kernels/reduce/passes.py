"""The launches of a reduction: one pass over the inputs, and further ones over partial states while any are left."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Protocol

from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.expressions import Expression, walk
from clgen.ir.layout import Axis, Operand, Shape, ceil_div, count
from clgen.ir.plan import Launch, Plan
from clgen.kernels import counters, sub_groups
from clgen.kernels.axes import refined
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.reduce.reducers import Accumulator
from clgen.kernels.reduce.schedule import CHAIN, Loops, Schedule, schedule
from clgen.kernels.space import Settings
from clgen.kernels.views import View

Slots = Mapping[str, tuple[int, Operand]]  # by the name of the view


class Reduction(Protocol):
    """What is planned from. `ReduceProblem` explains it."""

    @property
    def shape(self) -> Shape: ...

    @property
    def operands(self) -> Mapping[str, Operand]: ...

    @property
    def outputs(self) -> tuple[Operand, ...]: ...

    @property
    def scalars(self) -> tuple[DType, ...]: ...

    @property
    def epilogues(self) -> tuple[Expression, ...]: ...

    @property
    def all_counters(self) -> tuple[Shape, ...]: ...

    @property
    def accumulator(self) -> Accumulator: ...

    @property
    def loops(self) -> Loops: ...

    def divisor(self, reduction: int) -> float: ...


@dataclass(frozen=True)
class Pass:
    """`single` gives the state of one element. `slots` holds every view that the pass may touch."""

    loops: Loops
    single: tuple[Expression, ...]
    slots: Slots
    settings: Settings


def plan(problem: Reduction, settings: Settings, device: DeviceInfo) -> Plan:
    if not count(problem.loops.kept):
        return Plan()
    slots = {name: (slot, operand) for slot, (name, operand) in enumerate(problem.operands.items())}
    current = Pass(problem.loops, problem.accumulator.single, slots, settings)
    launches: list[Launch] = []
    scratch: list[int] = []
    while True:
        shares = schedule(current.loops, current.settings, device)
        following = _following(problem, current, shares.splits, len(scratch)) if shares.splits > 1 else None
        launches.append(_launch(problem, current, shares, following, device))
        if following is None:
            return Plan(tuple(launches), tuple(scratch))
        scratch += [following.slots[name][1].bytes for name in _views(following.single)]
        current = following


def _views(
    expressions: Iterable[Expression], kinds: tuple[str, ...] = ("element", "counter", "accumulated")
) -> list[str]:
    return [str(node.leaf_name) for node in walk(expressions) if node.operator in kinds]


def _following(problem: Reduction, current: Pass, splits: int, scratch_in_use: int) -> Pass:
    """The pass over `current`'s partial states. They lie in one scratch buffer a field, in the same form."""
    kept, stored = current.loops.kept, problem.accumulator.stored
    layout = Operand.dense(stored[0].dtype, (count(kept), splits), (0, 1) if current.loops.is_inner else (1, 0))
    names, first_slot = _views(stored), len(problem.operands) + scratch_in_use
    partials = {name: (first_slot + at, replace(layout, dtype=stored[at].dtype)) for at, name in enumerate(names)}
    kept = refined(kept, Axis(layout.shape[0], dict.fromkeys(names, layout.strides[0])))
    loops = Loops(kept, [Axis(splits, dict.fromkeys(names, layout.strides[1]))], names[0], layout)
    items = 1 if current.settings["indexing"] == "generic" else 4
    settings = {**current.settings, "vector_width": 1, "items_per_thread": items, "groups_per_unit": 0}
    return Pass(loops, stored, {**current.slots, **partials}, settings)


def _launch(problem: Reduction, current: Pass, shares: Schedule, following: Pass | None, device: DeviceInfo) -> Launch:
    loops, settings, width = current.loops, current.settings, shares.width
    group_size, generic = int(settings["group_size"]), settings["indexing"] == "generic"
    kept, reduced = loops.in_steps_of(width)
    teams, teams_per_group = count(kept) * shares.splits, group_size // shares.team_size
    kernel = KernelBuilder(
        "reduce" if following is None else "reduce_partly",
        device,
        [operand for _, operand in (following or current).slots.values()],
        shares.splits * shares.steps_per_split * width,
        *counters.reaches(problem.all_counters, problem.shape),
    )
    kernel.scalars(problem.scalars)
    kernel.size("team_count", teams)
    kernel.size("step_count", count(reduced))
    kernel.size("steps_per_split", shares.steps_per_split)
    if settings["algorithm"] == "cooperative":
        member_stride, team_stride = (1, shares.team_size) if loops.is_inner else (teams_per_group, 1)
        kernel.constant("team_size", shares.team_size, dtypes.int32)
        kernel.constant("teams_per_group", teams_per_group, dtypes.int32)
        kernel.constant("member_shift", member_stride.bit_length() - 1, dtypes.int32)
        kernel.constant("team_shift", team_stride.bit_length() - 1, dtypes.int32)

    def view(name: str, lanes: int) -> View:
        slot, operand = current.slots.get(name, (0, None))
        if operand is not None:
            (kernel.output if name.startswith("output") else kernel.input)(name, slot, operand.dtype)
        return View.along(kernel, name, operand, loops.along, loops.others, lanes)

    results = 1 if loops.is_inner else width
    partials, outputs, late_sources, divisors = [], [], [], {}
    if following is None:
        outputs = [view(f"output{index}", results) for index in range(len(problem.outputs))]
        late_sources = [view(name, results) for name in _views(problem.epilogues, ("element", "counter"))]
        for node in walk(problem.accumulator.results):
            if node.operator == "scalar":
                divisors[node.leaf_name] = kernel.constant(
                    f"divisor{node.value}", problem.divisor(node.value), node.dtype
                )
    else:
        for field, name in enumerate(_views(following.single)):
            slot, operand = following.slots[name]
            partials.append(kernel.output(f"partial{field}", slot, operand.dtype))
        kernel.size("partial_output_stride", following.loops.lead_operand.strides[0])
        kernel.size("partial_split_stride", following.loops.lead_operand.strides[1])
    return kernel.launch(
        "reduce/reduce.mako",
        ceil_div(teams, teams_per_group),
        group_size,
        accumulator=problem.accumulator,
        single=current.single,
        epilogues=problem.epilogues,
        sources=[view(name, width) for name in _views(current.single)],
        late_sources=late_sources,
        outputs=outputs,
        partials=partials,
        divisors=divisors,
        kept=kernel.walk("kept", kept, generic),
        reduced=kernel.walk("reduced", reduced, generic),
        split_of_team=kernel.divide("team", "output_count", count(kept)),
        row_length=kernel.size("row_length", loops.along.size) if loops.allows_tail and width > 1 else None,
        cooperates=settings["algorithm"] == "cooperative",
        width=width,
        results=results,
        items=int(settings["items_per_thread"]),
        chain=CHAIN,
        **sub_groups.context(settings, device, problem.accumulator.fields),
    )
