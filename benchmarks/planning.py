"""Which processes `against_peer.py` needs, and which of them run together."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cases import CASES, MODELS, OPERATORS

from clgen.ir.layout import ceil_div

MODES = ("float32", "tf32", "bfloat16")
OPERATORS_PER_PROCESS = 12  # it keeps the inputs of all, and builds their kernels in turn


class Contender(NamedTuple):
    is_peer: bool = False
    backend: str | None = None  # of torch.compile
    variant: str | None = None  # of clgen's settings, as `measuring` knows them
    modes: Sequence[str] = MODES  # these do not restrict a case that has a type of its own


CONTENDERS = {
    "peer": Contender(is_peer=True),
    "inductor": Contender(is_peer=True, backend="inductor", modes=("float32", "bfloat16")),
    "eager": Contender(),
    "python": Contender(variant="python"),
    "untuned": Contender(variant="untuned", modes=("float32",)),
    "portable": Contender(variant="portable", modes=("float32",)),
    "mma": Contender(variant="mma"),
    "compiled": Contender(backend="clgen", modes=("float32", "bfloat16")),
}


class Job(NamedTuple):
    """The work of one process."""

    names: tuple[str, ...]
    mode: str | None  # None for cases that have types of their own
    contender: str


Match = list[Job]  # the same cases in the same mode, for the contenders that take turns at them


def matches_of(names: Sequence[str], modes: Sequence[str], contenders: Sequence[str]) -> Iterator[Match]:
    """The peer comes first in each. Cases that none of `contenders` takes are left out."""
    for group in _groups(names):
        case = CASES[group[0]]
        able = [name for name in contenders if case.compiles or not CONTENDERS[name].backend]
        for mode in [None] if case.dtype else modes:
            if entered := [name for name in able if mode is None or mode in CONTENDERS[name].modes]:
                yield [Job(group, mode, contender) for contender in ["peer", *entered]]


def _groups(names: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """A model has a process to itself, so that the peak memory is its own. Operators share theirs."""
    yield from ((name,) for name in names if name in MODELS)
    for follows_mode in (True, False):
        operators = [name for name in names if name in OPERATORS and (CASES[name].dtype is None) == follows_mode]
        count = ceil_div(len(operators), OPERATORS_PER_PROCESS)
        yield from (tuple(operators[first::count]) for first in range(count))


def batches_of(matches: Sequence[Match], most_jobs: int) -> Iterator[list[Match]]:
    """A match is divided only if it is too large for any batch."""
    batch: list[Match] = []
    for match in matches:
        for first in range(0, len(match), most_jobs):
            part = match[first : first + most_jobs]
            if sum(map(len, batch)) + len(part) > most_jobs:
                yield batch
                batch = []
            batch.append(part)
    if batch:
        yield batch
