"""Turns a list of steps into a shorter one with the same visible results."""

from collections.abc import Collection, Sequence

from torch_bridge.compiler.passes import (
    batching,
    concatenation,
    constants,
    factors,
    folding,
    grouped_heads,
    joining,
    ordering,
    pointwise,
    pruning,
    repeats,
    scattering,
    shared_inputs,
)
from torch_bridge.compiler.steps import Buffer, Schedule, Step

PASSES = [
    pruning.drop_dead,
    pruning.drop_copies,
    grouped_heads.share,
    ordering.unify,
    pruning.drop_copies,
    constants.inline,
    pointwise.fuse,
    concatenation.merge_before_joining,
    pruning.drop_dead,
    factors.unpack_weights,
    joining.part_outputs,
    joining.add_cheap_prologues,
    joining.add_epilogues,
    joining.add_prologues,
    concatenation.merge,
    pruning.drop_dead,
    pruning.drop_copies,
    repeats.drop,
    factors.compute_vectors,
    shared_inputs.pair_gates,
    shared_inputs.run_side_by_side,
    scattering.fuse,
    batching.batch,  # last, because its steps do not list what they update in place among their reads
]


def optimize(steps: Sequence[Step], visible: Collection[Buffer]) -> list[Step]:
    steps = [part for step in steps for part in folding.split_frozen_norms(step)]
    for improve in PASSES:
        schedule = Schedule(steps, visible)
        improve(schedule)
        steps = list(schedule)
    return list(steps)
