"""Probability distributions as expressions.

Each takes a `Draw`, the dtype that the result will be stored as, and its parameters in `precision(dtype)`.
"""

import math
from dataclasses import dataclass, replace

from clgen.errors import ProblemError
from clgen.ir import dtypes
from clgen.ir.dtypes import DType
from clgen.ir.expressions.nodes import Expression, apply, constant, where


@dataclass(frozen=True)
class Draw:
    """All that an element's random value depends on, as uint64. Two distributions need two offsets."""

    seed: Expression
    offset: Expression
    position: Expression

    def __post_init__(self) -> None:
        if any(part.dtype is not dtypes.uint64 for part in (self.seed, self.offset, self.position)):
            raise ProblemError("the seed, the offset and the position of a random draw must be uint64")

    def at(self, position: Expression) -> "Draw":
        return replace(self, position=position)

    def bits(self, count: int) -> Expression:
        """32 or 64 random bits: the piece of that size at `position` in the stream of Philox's blocks."""
        if count == 32:
            return apply("philox", self.seed, self.offset, self.position >> 2, self.position & 3)
        block, word = self.position >> 1, (self.position & 1) << 1
        low, high = (apply("philox", self.seed, self.offset, block, word | half).cast(dtypes.uint64) for half in (0, 1))
        return low | (high << 32)


def precision(dtype: DType) -> DType:
    """The float type that values for `dtype` are drawn in."""
    return dtypes.float64 if dtype.real is dtypes.float64 else dtypes.float32


def significant_bits(dtype: DType) -> int:
    return 1 - round(math.log2(dtype.epsilon))


def uniform(draw: Draw, dtype: DType, low: Expression, high: Expression) -> Expression:
    """In [low, high), also after rounding to `dtype`."""
    real = precision(dtype)
    low, high = low.cast(dtype), high.cast(dtype)
    value = (low + _fraction(_bits_for(draw, real), real, significant_bits(real)) * (high - low)).cast(dtype)
    # Only half a step's worth of values rounds to each end, so together they make one fair share.
    return where(value < high, value, low)


def normal(draw: Draw, dtype: DType, mean: Expression, deviation: Expression) -> Expression:
    """For a complex `dtype` the mean is complex, and each part has half of the variance."""
    real = precision(dtype)
    if dtype.kind != "complex":
        return mean + _standard_normal(draw, real) * deviation
    parts = (_standard_normal(draw.at(draw.position * 2 + part), real) for part in (0, 1))
    return mean + apply("complex", *(part * (deviation * math.sqrt(0.5)) for part in parts))


def log_normal(draw: Draw, dtype: DType, mean: Expression, deviation: Expression) -> Expression:
    return apply("exp", normal(draw, dtype, mean, deviation))


def exponential(draw: Draw, dtype: DType, rate: Expression) -> Expression:
    real = precision(dtype)
    return -apply("log", _open_unit(_bits_for(draw, real), real)) / rate


def geometric(draw: Draw, dtype: DType, probability: Expression) -> Expression:
    """The number of trials up to the first success."""
    trials = apply("ceil", exponential(draw, dtype, -apply("log1p", -probability)))
    return apply("maximum", trials, 1)  # a probability that rounds to one makes the rate infinite


def cauchy(draw: Draw, dtype: DType, median: Expression, scale: Expression) -> Expression:
    real = precision(dtype)
    return median + scale * apply("tan", (_midpoint(_bits_for(draw, real), real) - 0.5) * math.pi)


def bernoulli(draw: Draw, dtype: DType, probability: Expression) -> Expression:
    """A bool, drawn in the precision of `probability` whatever it is stored as."""
    return _open_unit(_bits_for(draw, probability.dtype), probability.dtype) < probability


def integers(draw: Draw, dtype: DType, low: Expression, count: Expression) -> Expression:
    """One of `count` whole numbers from `low` on. Both are uint64, modulo 2**64, so a count of 0 means them all."""
    bits = draw.bits(64)
    value = low + where(count.equals(0), bits, apply("multiply_high", bits, count))
    return value if dtype is dtypes.uint64 else value.cast(dtypes.int64)


def dropout(draw: Draw, value: Expression, keep: Expression, scale: Expression) -> tuple[Expression, Expression]:
    """The scaled value with probability `keep`, and the mask."""
    mask = bernoulli(draw, dtypes.bool_, keep)
    return masked(value, mask, scale), mask


def masked(value: Expression, mask: Expression, scale: Expression) -> Expression:
    """Dropout with a given mask. It multiplies, as torch does, so that a dropped NaN stays one."""
    return value * (mask.cast(scale.dtype) * scale).cast(value.dtype)


def _standard_normal(draw: Draw, real: DType) -> Expression:
    """Box and Muller's: two neighbours share a radius, and their angles are a quarter turn apart."""
    odd = draw.position & 1
    radius_bits, angle_bits = (_bits_for(draw.at((draw.position >> 1 << 1) | part), real) for part in (0, 1))
    radius = apply("sqrt", apply("log", _open_unit(radius_bits, real)) * -2)
    return radius * apply("cospi", _midpoint(angle_bits, real) * 2 - where(odd.equals(1), constant(0.5, real), 0))


def _bits_for(draw: Draw, real: DType) -> Expression:
    return draw.bits(8 * real.itemsize)


def _fraction(bits: Expression, real: DType, digits: int) -> Expression:
    """A multiple of 2**-digits in [0, 1)."""
    return (bits >> 8 * real.itemsize - digits).cast(real) * 2.0**-digits


def _midpoint(bits: Expression, real: DType) -> Expression:
    """In (0, 1) and symmetric about a half, which it never is."""
    digits = significant_bits(real)
    return _fraction(bits, real, digits - 1) + 2.0**-digits


def _open_unit(bits: Expression, real: DType) -> Expression:
    """In (0, 1). Near zero every bit counts, not only a mantissa's worth: that is where logarithms get their tails."""
    return apply("minimum", (bits.cast(real) + 0.5) * 2.0 ** (-8 * real.itemsize), 1 - real.epsilon / 2)
