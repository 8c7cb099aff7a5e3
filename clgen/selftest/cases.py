"""What the self-test checks, the most valuable first, and the names by which one case can be asked for again."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

from clgen import kernels
from clgen.errors import ProblemError, UnsupportedError
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.kernels.contract import Family, Problem
from clgen.selection.cost import cost
from clgen.selection.support import require_support, supports

MOST_USED = (dtypes.float32, dtypes.bfloat16, dtypes.float16, dtypes.int64, dtypes.float64, dtypes.bool_)
# By `cost`. numpy would take many seconds over a heavier problem, so only its variations run, with its settings.
HEAVIEST = 2**29
_TYPICAL = "typical"


@dataclass(frozen=True)
class Case:
    """An example or a typical problem of a family, or one of its variations."""

    family: str
    dtype: DType
    operator: str
    original: Problem
    variation: int | None = None
    stage: str = ""

    @property
    def name(self) -> str:
        parts = self.family, self.dtype, self.operator, self.variation
        return "/".join(str(part) for part in parts if part is not None)

    @property
    def problem(self) -> Problem:
        return self.original if self.variation is None else self.original.variations()[self.variation]

    @property
    def chosen_for(self) -> Problem:
        """Whose settings are checked. Those of large problems meet awkward sizes only in their variations."""
        return self.original if self.operator.startswith(_TYPICAL) else self.problem

    def variations(self) -> list["Case"]:
        return [replace(self, variation=index) for index in range(len(self.original.variations()))]


def cases_in_order(device: DeviceInfo, family_names: Sequence[str] = (), dtype_names: Sequence[str] = ()) -> list[Case]:
    """Every case of these families and dtypes; no names mean all. Within each stage the families take turns."""
    wanted = [dtypes.by_name(name) for name in dtype_names]
    for dtype in wanted:
        require_support(device, dtype)
    wanted = wanted or [dtype for dtype in dtypes.ALL if supports(device, dtype)]
    wanted.sort(key=lambda dtype: MOST_USED.index(dtype) if dtype in MOST_USED else len(MOST_USED))
    families = map(kernels.family, family_names or kernels.FAMILY_NAMES)
    catalogs = [_Catalog(family, [dtype for dtype in wanted if dtype in family.dtypes], device) for family in families]
    if not (catalogs := [catalog for catalog in catalogs if catalog.dtypes]):
        raise UnsupportedError(f"there are no {', '.join(dtype_names)} kernels in {', '.join(family_names)}")
    stages: dict[str, Callable[[_Catalog], Iterable[Case]]] = {
        "every family, dtype and operator once": _Catalog.diagonal,
        "typical sizes": lambda catalog: catalog.typical(catalog.dtypes[:1]),
        "every operator in the main dtype": lambda catalog: catalog.pairs(catalog.dtypes[:1]),
        "awkward shapes": _Catalog.awkward,
        "typical sizes in 16 bits": lambda catalog: catalog.typical(catalog.halves),
        "every operator in every dtype": lambda catalog: catalog.pairs(catalog.dtypes),
    }
    cases: dict[str, Case] = {}
    for stage, select in stages.items():
        for case in itertools.chain.from_iterable(itertools.zip_longest(*map(select, catalogs))):
            if case is not None:
                cases.setdefault(case.name, replace(case, stage=stage))
    return list(cases.values())


def case_named(device: DeviceInfo, name: str) -> Case:
    parts = name.split("/")
    if len(parts) not in (3, 4):
        raise ProblemError(f"a case is named like gemm/float32/mm or gemm/float32/mm/0, not {name!r}")
    family, dtype = kernels.family(parts[0]), dtypes.by_name(parts[1])
    require_support(device, dtype)
    if dtype not in family.dtypes:
        raise UnsupportedError(f"there are no {dtype} kernels in {family.name}")
    originals = [*_examples(family, dtype), *_workloads(family, dtype, device)]
    for original in originals:
        if original.operator == parts[2]:
            for case in (original, *original.variations()):
                if case.name.split("/")[3:] == parts[3:]:
                    return replace(case, stage=case.name)
            raise ProblemError(f"{original.name} has {len(original.variations())} variations, counted from 0")
    known = ", ".join(case.operator for case in originals)
    raise ProblemError(f"{family.name} has no case {parts[2]!r} for {dtype}; choose from {known}")


@dataclass(frozen=True)
class _Catalog:
    family: Family
    dtypes: Sequence[DType]
    device: DeviceInfo

    @property
    def halves(self) -> list[DType]:
        return [dtype for dtype in self.dtypes if dtype in (dtypes.bfloat16, dtypes.float16)]

    def diagonal(self) -> Iterator[Case]:
        """Each dtype with another operator, and then the operators that are left, since not every dtype has all."""
        rows = (_examples(self.family, dtype) for dtype in self.dtypes)
        cases = [examples[step % len(examples)] for step, examples in enumerate(rows)]
        yield from cases
        seen = {case.operator for case in cases}
        yield from (case for case in _examples(self.family, self.dtypes[0]) if case.operator not in seen)

    def pairs(self, chosen: Iterable[DType]) -> Iterator[Case]:
        for dtype in chosen:
            yield from _examples(self.family, dtype)

    def typical(self, chosen: Iterable[DType]) -> Iterator[Case]:
        for dtype in chosen:
            for case in _workloads(self.family, dtype, self.device):
                yield from [case] if cost(case.original) <= HEAVIEST else case.variations()

    def awkward(self) -> Iterator[Case]:
        main = self.dtypes[0]
        for case in (*_workloads(self.family, main, self.device), *_examples(self.family, main)):
            yield from case.variations()


@cache
def _examples(family: Family, dtype: DType) -> list[Case]:
    return [Case(family.name, dtype, operator, problem) for operator, problem in family.examples(dtype).items()]


def _workloads(family: Family, dtype: DType, device: DeviceInfo) -> list[Case]:
    problems = enumerate(family.workloads(dtype, device))
    return [Case(family.name, dtype, f"{_TYPICAL}{index}", problem) for index, problem in problems]
