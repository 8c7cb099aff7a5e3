"""Layouts against numpy, and against walking every element."""

import itertools
import random

import numpy as np
import pytest

from clgen.errors import ProblemError
from clgen.ir.dtypes import int32
from clgen.ir.layout import Axis, Operand, axes_of, count, merge_axes

NAMES = ("a", "b", "c")


def random_operand(generator, shape):
    """Dense, permuted, sliced or expanded, with the first most likely so that there is something to merge."""
    order = generator.sample(range(len(shape)), len(shape)) if generator.random() < 0.3 else None
    strides = Operand.dense(int32, [size + (generator.random() < 0.15) for size in shape], order).strides
    return Operand(int32, shape, tuple(0 if generator.random() < 0.1 else stride for stride in strides))


def random_views():
    generator = random.Random(0)
    for _ in range(400):
        shape = tuple(generator.choices([0, 1, 2, 3, 4], [1, 8, 8, 8, 4], k=generator.randrange(6)))
        yield shape, [random_operand(generator, shape) for _ in NAMES]


def random_axes():
    for shape, operands in random_views():
        yield axes_of(shape, {name: operand.strides for name, operand in zip(NAMES, operands, strict=True)})


def offsets(axes):
    return [
        tuple(sum(at * axis.stride(name) for at, axis in zip(position, axes, strict=True)) for name in NAMES)
        for position in itertools.product(*(range(axis.size) for axis in axes))
    ]


def test_merged_axes_visit_the_same_offsets_in_the_same_order():
    for axes in random_axes():
        merged = merge_axes(axes)
        assert offsets(merged) == offsets(axes), axes
        assert count(merged) == len(offsets(axes))
        assert 1 <= len(merged) <= max(len(axes), 1)


def test_ordered_axes_visit_the_same_offsets_in_one_views_memory_order():
    for axes in random_axes():
        merged = merge_axes(axes, order_by="b")
        assert sorted(offsets(merged)) == sorted(offsets(axes)), axes
        assert all(outer.stride("b") >= inner.stride("b") for outer, inner in itertools.pairwise(merged))


def test_no_two_merged_neighbours_could_be_one_axis():
    for axes in random_axes():
        for pair in itertools.pairwise(merge_axes(axes)):
            assert len(np.unique(np.diff(offsets(pair), axis=0), axis=0)) > 1, axes


def test_stated_merges():
    assert merge_axes([]) == [Axis(1, {})]
    assert merge_axes([Axis(3, {"a": 1}), Axis(0, {"a": 1})]) == [Axis(0, {})]
    channels_last = axes_of((2, 3, 4, 5), {"image": (60, 1, 15, 3), "bias": (0, 1, 0, 0)})
    assert merge_axes(channels_last, "image") == [Axis(40, {"image": 3, "bias": 0}), Axis(3, {"image": 1, "bias": 1})]


def test_the_span_ends_at_the_last_element():
    for shape, (operand, *_) in random_views():
        reached = [offset for offset, *_ in offsets(axes_of(shape, {"a": operand.strides}))]
        assert operand.span == max(reached, default=-1) + 1
        assert operand.view(np.arange(operand.span, dtype=np.int32)).ravel().tolist() == reached


def test_broadcasting_and_permuting_match_numpy():
    for shape, (operand, *_) in random_views():
        storage = np.arange(operand.span, dtype=np.int32)
        wider, order = (2, *(3 if size == 1 else size for size in shape)), operand.order
        assert np.array_equal(operand.broadcast_to(wider).view(storage), np.broadcast_to(operand.view(storage), wider))
        assert np.array_equal(operand.permute(order).view(storage), operand.view(storage).transpose(order))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Operand(int32, (2, 3), (1,)), "differ in length"),
        (lambda: Operand(int32, (2,), (-1,)), "must not be negative"),
        (lambda: Operand.dense(int32, (2,)).broadcast_to((3,)), r"\(2,\) does not broadcast to \(3,\)"),
        (lambda: Operand.dense(int32, (1, 3)).broadcast_to((3,)), "does not broadcast"),
    ],
)
def test_impossible_layouts_are_refused(make, message):
    with pytest.raises(ProblemError, match=message):
        make()
