"""Merges the element-wise steps that write equal pieces of a buffer into one, which has a dimension for the pieces.

A counter along that dimension selects the piece's expression, so fusion goes through `cat` and `stack`.
"""

from collections.abc import Sequence
from dataclasses import replace

from clgen.ir.expressions import Expression, counter, element, substitute
from torch_bridge.compiler.passes import inlining, pointwise, pruning
from torch_bridge.compiler.passes.formulas import Formula, formula_of, select
from torch_bridge.compiler.steps import Access, Buffer, Schedule, Step

_MOST_PIECES = 8
# Each element computes all pieces. That is free while the added work is less than a launch, or hits the cache.
_FREE_BYTES, _NEAR_BYTES = 2**20, 2**12


def merge_before_joining(schedule: Schedule) -> None:
    """Spares the pieces that may yet become epilogues, which would then need no launch at all."""
    _merge_all(schedule, spares_epilogues=True)


def merge(schedule: Schedule) -> None:
    _merge_all(schedule, spares_epilogues=False)


def _merge_all(schedule: Schedule, spares_epilogues: bool) -> None:
    while True:
        merged: set[Buffer] = set()
        for buffer in dict.fromkeys(write.buffer for step in schedule for write in step.writes if not write.is_whole):
            # A concatenation that is a piece of another must first fuse with that piece.
            sources = {
                read.buffer for step in schedule.users(buffer) if step.is_writer_of(buffer) for read in step.reads
            }
            if sources.isdisjoint(merged) and _merge_pieces(schedule, buffer, spares_epilogues):
                merged.add(buffer)
        if not merged:
            return
        pruning.drop_dead(schedule)
        pointwise.fuse(schedule)


def _merge_pieces(schedule: Schedule, buffer: Buffer, spares_epilogues: bool) -> bool:
    formulas = _last_writers(schedule, buffer)
    steps = list(formulas)
    pieces = [
        formula.keeping([index])
        for formula in formulas.values()
        for index, write in enumerate(formula.writes)
        if write.buffer is buffer
    ]
    if len(pieces) < 2 or not (alike := _in_one_shape(pieces, min(pieces, key=lambda piece: piece.size))):
        return False
    if spares_epilogues and any(_could_be_epilogue(schedule, *each) for each in formulas.items()):
        return False
    if not (whole := _stacked(alike)) or not whole.fits_a_kernel or not _is_worth_it(alike, whole):
        return False
    # All pieces are now made where the last was, and none may see what another step of theirs writes.
    last = steps[-1].position
    if any(step.is_writer_of(read.buffer) for step in steps for read in whole.reads):
        return False
    if any(step not in formulas and steps[0].position < step.position < last for step in schedule.users(buffer)):
        return False
    if not all(schedule.is_free(step.reads, (), step.position, last) for step in steps):
        return False
    for step, formula in formulas.items():
        schedule.remove(step)
        if others := [index for index, write in enumerate(formula.writes) if write.buffer is not buffer]:
            schedule.add(formula.keeping(others).as_step(step.origins), step.position)
    schedule.insert_before(whole.as_step(tuple(origin for step in steps for origin in step.origins)), last)
    return True


def _last_writers(schedule: Schedule, buffer: Buffer) -> dict[Step, Formula]:
    """In order, the element-wise steps that end by filling the buffer. Empty if other steps have a part in that."""
    found, missing = {}, buffer.nbytes
    for step in reversed(schedule.users(buffer)):
        if missing > 0 and step.is_writer_of(buffer):
            if not (formula := formula_of(step)) or not formula.size or formula.draws or step.is_reader_of(buffer):
                return {}
            found[step] = formula
            missing -= sum(write.operand.bytes for write in formula.writes if write.buffer is buffer)
    return {} if missing else dict(reversed(found.items()))


def _could_be_epilogue(schedule: Schedule, step: Step, formula: Formula) -> bool:
    return any(
        not formula_of(producer)
        and producer.writes[0].operand.size == formula.size
        and not schedule.is_needed(producer.writes[0].buffer, (producer, step))
        for producer in schedule.producers(formula.reads, step)
    )


def _in_one_shape(pieces: Sequence[Formula], model: Formula) -> list[Formula] | None:
    """The buffer in tiles like the model. A longer piece gives several, and fusion may have split its dimensions."""
    tile = model.writes[0]
    shape, strides = tile.operand.shape, tile.operand.strides
    count, run = tile.buffer.nbytes // tile.operand.bytes, 1
    for stride, size in sorted(zip(strides, shape, strict=True)):
        run *= size if stride == run else 1
    if not 2 <= count <= _MOST_PIECES:
        return None
    tiles = []
    for at in range(count):
        view = replace(tile, offset=0).viewed(shape, strides, at * run)
        maps = ((piece, piece.followed(view, piece.writes[0])) for piece in pieces)
        piece, index_map = next((each for each in maps if each[1]), (model, None))
        if index_map and index_map.is_split:
            return _in_one_shape(pieces, model.split(index_map))
        if not index_map or not (moved := piece.moved(index_map)):
            return None
        tiles.append(moved)
    return tiles


def _stacked(pieces: Sequence[Formula]) -> Formula | None:
    """None unless the pieces lie at equal distances, and tile their buffer."""
    count, shape = len(pieces), (len(pieces), *pieces[0].shape)
    if not (target := _along_pieces([piece.writes[0] for piece in pieces])) or not target.is_whole:
        return None
    together = Formula(pieces[0].shape, (), ())
    for piece in pieces:
        together = piece.after(together, {})
    reads = [read.viewed(shape, (0, *read.operand.strides)) for read in together.reads]
    values = [together.stored(index) for index in range(count)]
    if len({len(piece.reads) for piece in pieces}) == 1:
        # Where the pieces read neighbouring views, one load serves them all.
        width = len(pieces[0].reads)
        shared: dict[Expression, Expression] = {}
        for index in range(width):
            if walking := _along_pieces(together.reads[index::width]):
                reads[index], dtype = walking, walking.operand.dtype
                shared |= {element(at, dtype): element(index, dtype) for at in range(index, len(reads), width)}
        values = substitute(values, shared)
    counters = (*((0, *weights) for weights in together.counters), (1, *[0] * (len(shape) - 1)))
    root = select(counter(len(counters) - 1), values)
    return Formula(shape, (root,), tuple(reads), together.scalars, counters, (target,)).keeping([0])


def _along_pieces(accesses: Sequence[Access]) -> Access | None:
    """One access with a new first dimension, if these differ only by evenly rising offsets."""
    first = accesses[0]
    operand = first.operand
    stride = (accesses[1].offset - first.offset) // operand.dtype.itemsize
    if stride < 0 or any(
        access != first.viewed(operand.shape, operand.strides, at * stride) for at, access in enumerate(accesses)
    ):
        return None
    return first.viewed((len(accesses), *operand.shape), (stride, *operand.strides))


def _is_worth_it(pieces: Sequence[Formula], whole: Formula) -> bool:
    target = whole.writes[0].operand
    if target.bytes * len(pieces) <= _FREE_BYTES:
        return True
    if "where" in whole.operators and not inlining.CHEAP.issuperset(whole.operators):
        return False
    loaded = sum(read.operand.bytes * (1 if read.operand.strides[0] else len(pieces)) for read in whole.reads)
    added = loaded - sum(read.operand.bytes for piece in pieces for read in piece.reads)
    return added <= _FREE_BYTES or target.strides[0] * target.dtype.itemsize <= _NEAR_BYTES
