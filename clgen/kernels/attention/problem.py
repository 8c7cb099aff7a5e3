"""What attention and its gradient have in common."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from clgen.errors import ProblemError
from clgen.ir import dtypes
from clgen.ir.dtypes import DType, Number
from clgen.ir.expressions import random_distributions
from clgen.ir.expressions.evaluation import convert, evaluate
from clgen.ir.expressions.nodes import Expression, check_leaves, counter, scalar_dtypes, walk
from clgen.ir.expressions.random import WORDS_PER_BLOCK, philox
from clgen.ir.layout import Array, Operand, Shape, dense_strides, round_up
from clgen.kernels.contract import Problem, Sample, ShapeClass, random_scalar, random_values


def dropout_scalars(probability: float) -> tuple[int, float]:
    """The threshold that 31 random bits must be below for a weight to be kept, and the gain of the kept ones."""
    return round((1 - probability) * 2**31), 0.0 if probability == 1 else 1 / (1 - probability)


def dropout_positions(shape: Shape) -> Shape:
    """The strides of the weights in the stream of random words. Each row starts a block of them."""
    return dense_strides((*shape[:-1], round_up(shape[-1], WORDS_PER_BLOCK)))


def is_kept(draw: random_distributions.Draw, threshold: Expression) -> Expression:
    """The kernels' dropout as an element expression, for a draw at `dropout_positions`."""
    return (draw.bits(32) >> 1) < threshold


@dataclass(frozen=True)
class Attention(Problem):
    """`output = dropout(softmax(scale * query @ key.T + mask)) @ value`, over [batch, heads, positions, features].

    Neighbouring heads of the query may share one head of the key and the value. `mask` has the shape of the scores; a
    boolean one is true where a key is seen. With `causal`, query i sees keys 0 to i. One that sees none gives zeros.

    The scalars are the scale and, with `dropout`, the seed, the offset and the two `dropout_scalars`.

    In place of a mask, `causal` and dropout there may be expressions, whose counters are the batch, the head, the query
    and the key. `seen` tells whether a key is seen. `score` takes the place of the scaled product, `accumulated`, and
    `slope` is its derivative by that, unless it is 1. They may look up the dense `tables`, and read more scalars.
    """

    query: Operand
    key: Operand
    value: Operand
    output: Operand
    mask: Operand | None = None
    causal: bool = False
    dropout: bool = False
    seen: Expression | None = None
    score: Expression | None = None
    slope: Expression | None = None
    tables: tuple[Operand, ...] = ()

    family = "attention"
    template_folders = ("attention", "fragments")
    direction: ClassVar[str]

    def __post_init__(self) -> None:
        query, key, value, output = operands = self.query, self.key, self.value, self.output
        shapes = [operand.shape for operand in operands]
        if any(len(shape) != 4 or 0 in shape for shape in shapes):
            raise ProblemError(f"attention needs operands of four dimensions, none of them empty, not {shapes}")
        if query.dtype not in dtypes.FLOATS or any(operand.dtype is not query.dtype for operand in operands):
            raise ProblemError(f"attention needs one floating-point dtype, not {[each.dtype for each in operands]}")
        if (
            key.shape != (query.shape[0], *value.shape[1:3], query.shape[3])
            or value.shape[0] != query.shape[0]
            or query.shape[1] % key.shape[1]
            or output.shape != (*query.shape[:3], value.shape[3])
        ):
            raise ProblemError(f"the shapes of the query, key, value and output do not go together: {shapes}")
        if self.mask and (self.mask.shape != self.scores_shape or self.mask.dtype.kind not in ("bool", "float")):
            raise ProblemError(f"the mask must be boolean or floating-point, of shape {self.scores_shape}: {self.mask}")
        if self.expressions or self.tables:
            self._check_expressions()

    def _check_expressions(self) -> None:
        real, given = self.query.dtype.compute, (self.seen, self.score, self.slope)
        if self.mask or self.causal or self.dropout or (self.slope is not None and self.score is None):
            raise ProblemError("attention's expressions go with no mask, causal or dropout, and a slope needs a score")
        if any(
            each is not None and each.dtype is not it
            for each, it in zip(given, (dtypes.bool_, real, real), strict=True)
        ):
            raise ProblemError(f"seen must be bool, and score and slope {real}")
        if any(table.strides != (1,) or not table.size for table in self.tables):
            raise ProblemError(f"a table is a dense vector with at least one element, unlike one of {self.tables}")
        leaves = {"counter": [dtypes.int64] * 4, "scalar": self.scalars, "table": [it.dtype for it in self.tables]}
        check_leaves(self.expressions, accumulated=[real], **leaves)
        check_leaves([] if self.seen is None else [self.seen], **leaves)

    @property
    def expressions(self) -> list[Expression]:
        return [each for each in (self.seen, self.score, self.slope) if each is not None]

    @property
    def mask_varies(self) -> tuple[bool, ...]:
        """Along which of the scores' dimensions the mask or `seen` does. Empty if there is neither."""
        if self.seen is not None:
            return tuple(counter(dimension) in walk([self.seen]) for dimension in range(4))
        return tuple(map(bool, self.mask.strides)) if self.mask else ()

    @property
    def scores_shape(self) -> Shape:
        return (*self.query.shape[:3], self.key.shape[2])

    @property
    def statistic(self) -> Operand:
        """One number for each query."""
        return Operand.dense(self.query.dtype.compute, self.query.shape[:3])

    @property
    def read(self) -> dict[str, Operand]:
        """The inputs by name."""
        others = {"mask": self.mask} if self.mask else {f"table{at}": table for at, table in enumerate(self.tables)}
        return {"query": self.query, "key": self.key, "value": self.value} | others

    @property
    def written(self) -> dict[str, Operand]:
        """The outputs by name.

        A row's `logsumexp` is its `peak` score plus its `excess`. The backward pass reads those two, because their sum
        rounds the excess away where a mask adds -1e30 to a whole row. With expressions, that of a row that sees no
        key is minus infinity.
        """
        return {"output": self.output} | dict.fromkeys(("peak", "excess", "logsumexp"), self.statistic)

    @property
    def inputs(self) -> tuple[Operand, ...]:
        return tuple(self.read.values())

    @property
    def outputs(self) -> tuple[Operand, ...]:
        return tuple(self.written.values())

    @property
    def scalars(self) -> tuple[DType, ...]:
        real = self.query.dtype.compute
        if self.dropout:
            return real, dtypes.uint64, dtypes.uint64, dtypes.uint32, real
        return real, *scalar_dtypes(self.expressions)[1:]

    def describe(self) -> str:
        sizes = "×".join(map(str, self.scores_shape))
        return f"{self._variant()} {sizes}, heads of {self.query.shape[3]}"

    def shape_class(self) -> ShapeClass:
        batch, heads, queries, keys = self.scores_shape
        return ShapeClass(self._variant(), (batch * heads, queries, keys, self.query.shape[3], self.value.shape[3]))

    @classmethod
    def can_borrow(cls, own: Sequence[int], sizes: Sequence[int]) -> bool:
        """The heads' sizes decide how many rows fit in the registers."""
        return tuple(own[3:]) == tuple(sizes[3:]) and super().can_borrow(own, sizes)

    def variations(self) -> Sequence[Problem]:
        sharing = self.query.shape[1] // self.key.shape[1]

        def resized(heads: int, queries: int, keys: int, head_size: int, value_size: int, aligned: bool) -> Problem:
            queries = min(queries, self.query.shape[2])
            return replace(
                self,
                query=self.query.resized((2, heads * sharing, queries, head_size), aligned),
                key=self.key.resized((2, heads, keys, head_size), aligned),
                value=self.value.resized((2, heads, keys, value_size), aligned),
                output=self.output.resized((2, heads * sharing, queries, value_size), aligned),
                mask=self.mask and self.mask.resized((2, heads * sharing, queries, keys), aligned),
            )

        own = self.query.shape[3], self.value.shape[3]
        return [resized(1, 131, 203, *own, True), resized(3, 70, 37, 19, 7, False), resized(1, 1, 1, *own, True)]

    def sample(self, generator: np.random.Generator) -> Sample:
        inputs = [random_values(each.dtype, each.shape, generator) for each in (self.query, self.key, self.value)]
        if self.mask:
            stored = [size if stride else 1 for size, stride in zip(self.mask.shape, self.mask.strides, strict=True)]
            inputs.append(np.broadcast_to(random_values(self.mask.dtype, stored, generator), self.mask.shape))
        inputs += [random_values(table.dtype, table.shape, generator) for table in self.tables]
        scalars: list[Number] = [self.query.dtype.convert(self.query.shape[3] ** -0.5)]
        if self.expressions:
            scalars += [random_scalar(dtype, generator) for dtype in self.scalars[1:]]
        if self.dropout:
            scalars += [*generator.integers(0, 2**64, 2, dtype=np.uint64).tolist(), *dropout_scalars(0.25)]
        return Sample(inputs, scalars)

    @property
    def pairs(self) -> int:
        """How many scores are needed."""
        batch, heads, queries, keys = self.scores_shape
        square = min(queries, keys)
        return batch * heads * (queries * keys - self.causal * (square * keys - square * (square + 1) // 2))

    @property
    def roundings(self) -> float:
        return 32 + 4 * math.sqrt(max(self.scores_shape[2:]))

    def _variant(self) -> str:
        options = {"causal": self.causal, "masked": self.mask_varies, "dropout": self.dropout}
        options["modified"] = self.score is not None
        return " ".join([self.direction, *(name for name, is_on in options.items() if is_on)])

    def _widened(self, sample: Sample) -> list[Array]:
        """For references: the query, key and value in float64, with a head for each of the query's."""
        arrays = [convert(values, dtypes.float64) for values in sample.inputs[:3]]
        return [np.repeat(values, self.query.shape[1] // values.shape[1], axis=1) for values in arrays]

    def _products(self, sample: Sample) -> Array:
        query, key, _ = self._widened(sample)
        return np.asarray(query @ key.swapaxes(2, 3) * sample.scalars[0])

    def _evaluated(self, expression: Expression, sample: Sample) -> Array:
        leaves = {f"counter{at}": each for at, each in enumerate(np.indices(self.scores_shape, sparse=True))}
        leaves |= {f"table{at}": sample.inputs[3 + at] for at in range(len(self.tables))}
        (values,) = evaluate([expression], sample.leaves() | leaves | {"accumulated0": self._products(sample)})
        return np.broadcast_to(values, self.scores_shape).astype(np.float64)

    def _scores(self, sample: Sample) -> Array:
        scores = self._products(sample) if self.score is None else self._evaluated(self.score, sample)
        if self.seen is not None:
            scores = np.where(self._evaluated(self.seen, sample), scores, -np.inf)
        if self.mask:
            mask = sample.inputs[3]
            scores += np.where(mask, 0, -np.inf) if self.mask.dtype.kind == "bool" else convert(mask, dtypes.float64)
        return np.where(np.tri(*scores.shape[2:], dtype=np.bool_), scores, -np.inf) if self.causal else scores

    def _dropout_factors(self, sample: Sample) -> Array:
        if not self.dropout:
            return np.ones(())
        seed, offset, threshold = (np.array(number, np.uint64) for number in sample.scalars[1:4])
        coordinates = np.indices(self.scores_shape, np.uint64, sparse=True)
        strides = np.array(dropout_positions(self.scores_shape), np.uint64)
        block, word = np.divmod(sum(map(np.multiply, coordinates, strides)), np.uint64(WORDS_PER_BLOCK))
        return np.asarray((philox(seed, offset, block, word) // 2 < threshold) * sample.scalars[4])
