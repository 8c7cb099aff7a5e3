"""Lets a step compute an element-wise producer's values itself: how, and whether that is safe and worth it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from torch_bridge.compiler.passes.formulas import Formula
from torch_bridge.compiler.passes.index_maps import IndexMap
from torch_bridge.compiler.steps import Schedule, Step

CHEAP = {
    *("cast", "where", "add", "subtract", "multiply", "negative", "absolute", "maximum", "minimum"),
    *("equal", "not_equal", "less", "less_equal", "bitwise_and", "bitwise_or", "bitwise_not"),
    *("shift_left", "shift_right"),
}
_MOST_REPEATED = 8  # operators that may be computed once for each reader


def links_between(
    schedule: Schedule, producer: Step, source: Formula, consumer: Step, formula: Formula
) -> dict[IndexMap, dict[int, int]]:
    """Which of the consumer's reads is which of the producer's writes, by the way in which their elements pair up."""
    maps: defaultdict[IndexMap, dict[int, int]] = defaultdict(dict)
    for read, view in enumerate(formula.reads):
        for write, own in enumerate(source.writes):
            is_latest = view.buffer is own.buffer and schedule.producer(view.buffer, consumer) is producer
            if is_latest and (index_map := source.followed(view, own)):
                maps[index_map][read] = write
    return maps


def inlined(source: Formula, formula: Formula, index_map: IndexMap, links: Mapping[int, int]) -> Formula | None:
    """Both as one, for an entry of `links_between`. The roots and writes of `source` come first."""
    moved = source.moved(index_map)
    return moved and formula.split(index_map).after(moved, {read: moved.stored(write) for read, write in links.items()})


def inlinings(
    schedule: Schedule, producer: Step, source: Formula, consumer: Step, formula: Formula
) -> Iterator[tuple[IndexMap, Formula]]:
    """Each way to put `source` before `formula`, if that is worth computing it again."""
    if is_worth_repeating(schedule, producer, source, consumer, formula.size):
        for index_map, links in links_between(schedule, producer, source, consumer, formula).items():
            if both := inlined(source, formula, index_map, links):
                yield index_map, both


def is_worth_repeating(schedule: Schedule, producer: Step, source: Formula, consumer: Step, size: int) -> bool:
    """Whether a consumer of `size` elements should compute the producer's values itself."""
    is_only_user = not any(schedule.is_needed(write.buffer, (producer, consumer)) for write in source.writes)
    if is_only_user and size <= source.size:
        return True
    if not is_cheap(source):
        return False
    read_bytes = sum(read.operand.bytes for read in source.reads)
    return len(source.reads) <= 2 and read_bytes <= min(write.operand.bytes for write in source.writes)


def is_cheap(formula: Formula) -> bool:
    operators = formula.operators
    return len(operators) <= _MOST_REPEATED and CHEAP.issuperset(operators)


def can_repeat(schedule: Schedule, producer: Step, consumer: Step) -> bool:
    """Whether the producer's inputs are still the same when the consumer runs."""
    if any(producer.is_writer_of(read.buffer) for read in producer.reads):
        return False
    return schedule.is_free(producer.reads, (), producer.position, consumer.position)


def drop_if_unused(schedule: Schedule, step: Step) -> None:
    if not any(schedule.is_needed(write.buffer, [step]) for write in step.writes):
        schedule.remove(step)
