"""Merges element-wise steps with those that read their results."""

from clgen.kernels.reduce import ReduceProblem
from torch_bridge.compiler.passes import inlining
from torch_bridge.compiler.passes.formulas import Formula, formula_of
from torch_bridge.compiler.steps import Schedule, Step, any_overlap


def fuse(schedule: Schedule) -> None:
    for step in schedule:
        merged: Step | None = step
        while merged:
            merged = _merge_a_producer(schedule, merged)


def _merge_a_producer(schedule: Schedule, consumer: Step) -> Step | None:
    if not (formula := formula_of(consumer)):
        return None
    for producer in schedule.producers(formula.reads, consumer):
        if not (source := formula_of(producer)):
            continue
        for index_map, links in (maps := inlining.links_between(schedule, producer, source, consumer, formula)).items():
            if not (both := inlining.inlined(source, formula, index_map, links)):
                continue
            origins = producer.origins + consumer.origins
            is_one_to_one = formula.size == source.size and both.writes[0].is_injective
            may_absorb = is_one_to_one and len(maps) == 1 and bool(source.reads or source.counters)
            may_absorb = may_absorb and not _only_widens(schedule, producer, consumer, formula)
            if may_absorb and (merged := _absorb(schedule, producer, consumer, both)):
                return merged
            own = both.keeping(range(len(source.roots), len(both.roots)))
            is_worth_it = inlining.is_worth_repeating(schedule, producer, source, consumer, formula.size)
            if is_worth_it and _is_valid(own) and inlining.can_repeat(schedule, producer, consumer):
                merged = schedule.replace([consumer], own.as_step(origins), consumer.position)
                inlining.drop_if_unused(schedule, producer)
                return merged
    return None


def _only_widens(schedule: Schedule, producer: Step, consumer: Step, formula: Formula) -> bool:
    """Whether it makes wider values of a result that is stored anyway, which all its readers can compute instead.

    Such are the cast and the squares in a norm of a residual. The residual alone can then be a product's epilogue.
    """
    if len(formula.reads) > 1 or not inlining.is_cheap(formula):
        return False
    source = formula.reads[0]
    return schedule.is_needed(source.buffer, (producer, consumer)) and all(
        write.operand.bytes > source.operand.bytes
        and write.buffer not in schedule.visible
        and all(formula_of(user) or isinstance(user.problem, ReduceProblem) for user in schedule.users(write.buffer))
        for write in formula.writes
    )


def _absorb(schedule: Schedule, producer: Step, consumer: Step, both: Formula) -> Step | None:
    """One step in place of the two. It still writes the producer's results that others need."""
    count, pair = len(producer.writes), (producer, consumer)
    needed = [
        index
        for index, write in enumerate(both.writes[:count])
        if schedule.is_needed(write.buffer, pair) and write not in both.writes[count:]
    ]
    # The consumer's results come first, because the first output decides the order of the walk.
    merged = both.keeping([*range(count, len(both.roots)), *needed])
    # A read that found no link would come too early.
    unlinked = both.keeping(range(count, len(both.roots))).reads
    own_reads = both.reads[: len(producer.reads)]
    if any_overlap((read for read in unlinked if read not in own_reads), both.writes[:count]):
        return None
    if not _is_valid(merged) or (position := schedule.meeting_place(producer, consumer)) is None:
        return None
    return schedule.replace(pair, merged.as_step(producer.origins + consumer.origins), position)


def _is_valid(formula: Formula) -> bool:
    # The random family makes four numbers at the price of one, but only for a single draw.
    draws = sum(not isinstance(value, int | float | complex) for value in formula.scalars)
    has_one_draw = draws <= 2 and (not draws or len(formula.counters) <= 1)
    return has_one_draw and formula.fits_a_kernel and formula.is_free_of_races
