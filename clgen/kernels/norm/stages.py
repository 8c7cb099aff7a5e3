"""From a recipe and its schedule to launches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.expressions import Expression, generate
from clgen.ir.layout import ceil_div, count, next_power_of_two
from clgen.ir.plan import Launch
from clgen.kernels import sub_groups
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.norm import terms
from clgen.kernels.norm.recipe import Recipe
from clgen.kernels.norm.schedule import Schedule, schedule
from clgen.kernels.space import Settings
from clgen.kernels.views import View


@dataclass(frozen=True)
class States:
    """A scratch buffer of a statistic's states, laid out as [part][component][row]."""

    slot: int
    parts: int


class Planner:
    """Collects the launches and the scratch buffers of a problem's recipes."""

    def __init__(self, device: DeviceInfo, scalars: Sequence[DType]) -> None:
        self._device, self._scalars = device, scalars
        self.launches: list[Launch] = []
        self.scratch_bytes: list[int] = []

    def add(self, recipe: Recipe, settings: Settings) -> None:
        if not recipe.row_count or not (recipe.row_length or recipe.row_results):
            return
        planned = schedule(recipe, settings, self._device)
        self._exchange = sub_groups.context(settings, self._device, [recipe.dtype])
        if settings["algorithm"] == "resident":
            self._launch("resident", recipe, planned)
        elif planned.parts == 1 or not recipe.statistic:
            self._launch("streamed", recipe, planned)
        else:
            self._add_split(recipe, planned)

    def _add_split(self, recipe: Recipe, planned: Schedule) -> None:
        states = self._states(recipe, planned.parts)
        self._launch("streamed", recipe, planned, target=states)
        team = min(next_power_of_two(ceil_div(planned.parts, 2)), planned.group_size)
        merging = replace(planned, width=1, team=team, across=recipe.across, parts=1)
        if not recipe.element_results:
            self._launch("streamed", recipe, merging, source=states)
            return
        # Each group can merge a few states for itself, which saves a launch.
        if planned.parts * planned.rows_per_item > max(planned.team, 16):
            merged = self._states(recipe, 1)
            self._launch("streamed", recipe, merging, source=states, target=merged)
            states = merged
        self._launch("streamed", recipe, planned, source=states)

    def _states(self, recipe: Recipe, parts: int) -> States:
        self.scratch_bytes.append(parts * recipe.state_size * recipe.row_count * recipe.dtype.itemsize)
        return States(len(recipe.operands) + len(self.scratch_bytes) - 1, parts)

    def _launch(
        self,
        algorithm: str,
        recipe: Recipe,
        planned: Schedule,
        source: States | None = None,
        target: States | None = None,
    ) -> None:
        kernel = KernelBuilder(f"norm_{algorithm}", self._device, list(recipe.operands.values()), *self.scratch_bytes)
        kernel.scalars(self._scalars)
        if source:
            kernel.input("source_states", source.slot, recipe.dtype)
            kernel.size("source_parts", source.parts)
        if target:
            kernel.output("target_states", target.slot, recipe.dtype)
            recipe = replace(recipe, row_results={}, element_results={})
        stage = Stage(kernel, recipe, planned, source, target)
        groups = planned.row_groups * planned.parts
        launch = kernel.launch(f"norm/{algorithm}.mako", groups, planned.group_size, stage=stage, **self._exchange)
        self.launches.append(launch)


class Stage:
    """One kernel as its template sees it. States come from `source` or the elements, and go to `target` or results."""

    def __init__(
        self, kernel: KernelBuilder, recipe: Recipe, planned: Schedule, source: States | None, target: States | None
    ) -> None:
        self.recipe, self.schedule, self.source, self.target = recipe, planned, source, target
        self.dtype, self.statistic = recipe.dtype, recipe.statistic
        self.width, self.items, self.rows = planned.width, planned.items, planned.rows_per_item
        self.row_lane = "lane" if planned.interleaved else "0"
        self.across = kernel.walk("row", planned.across, planned.generic)
        self.along = kernel.walk("column", planned.along, planned.generic)
        kernel.size("row_count", count(planned.across))
        kernel.size("vector_count", count(planned.along))
        kernel.size("share", planned.share)
        kernel.constant("row_length", recipe.row_length, self.dtype)

        gathered = [] if source else recipe.gathered
        applied = recipe.operands_in(*recipe.element_results.values())
        finished = recipe.operands_in(*recipe.row_results.values())
        written = [*recipe.row_results, *recipe.element_results]
        self.views: dict[str, View] = {}
        for slot, (name, operand) in enumerate(recipe.operands.items()):
            if name in (*gathered, *applied, *finished, *written):
                (kernel.output if name in written else kernel.input)(name, slot, operand.dtype)
                self.views[name] = self._view(kernel, name)
        self.gathered, self.applied = (list(filter(recipe.varies, names)) for names in (gathered, applied))
        self.steady = [name for name in dict.fromkeys((*gathered, *applied)) if not recipe.varies(name)]

    @property
    def state_names(self) -> list[str]:
        return terms.names_in(self.statistic.state) if self.statistic else []

    def others(self, number: int) -> list[Expression]:
        """The values that a work-item merges with its own."""
        return [terms.named(f"other{index}", self.dtype) for index in range(number)]

    def hoist(self, roots: Sequence[Expression]) -> tuple[dict[str, Expression], list[Expression]]:
        return terms.hoist(roots, {*self.gathered, *self.applied})

    def assign(self, targets: Sequence[str], roots: Sequence[Expression], **given: str) -> str:
        """A block that computes all the roots for the current `item` and `lane`, and then assigns them."""
        leaves = {f"element{name}": given.get(name) or self._value(name) for name in terms.names_in(roots)}
        code = generate(roots, leaves)
        assignments = (f"{target} = {value};" for target, value in zip(targets, code.values, strict=True))
        return "\n".join(["{", code.statements, *assignments, "}"])

    def in_memory(self, roots: Sequence[Expression]) -> Mapping[str, str]:
        """C that loads the current row's value of each operand in the roots."""
        views = (self.views[name] for name in self.recipe.operands_in(*roots))
        return {view.name: view.value(view.lane_offset(f"{view.name}_start", "lane")) for view in views}

    def state_at(self, part: str, component: int) -> str:
        return f"(({part} * {self.recipe.state_size} + {component}) * row_count + row) * {self.rows} + lane"

    def _value(self, name: str) -> str:
        if name in self.views:
            return f"{name}_lanes[item][lane]" if self.recipe.varies(name) else f"{name}_row[{self.row_lane}]"
        return name if name in ("count", "row_length") or name.startswith("other") else f"{name}[{self.row_lane}]"

    def _view(self, kernel: KernelBuilder, name: str) -> View:
        across, along = self.schedule.across, self.schedule.along
        others = [*across[:-1], *along] if self.schedule.interleaved else [*across, *along[:-1]]
        return View.along(kernel, name, self.recipe.operands[name], self.schedule.lanes, others, self.width)
