"""How a length is cut into passes and stages."""

RADIX_BITS = 6  # a pass gets its radices as the digits of one 64-bit number
UNROLLED_RADICES = (4, 2, 3, 5)


def radices(length: int) -> list[int] | None:
    """Small factors whose product is `length`, or None if it has a large prime factor."""
    found = []
    for radix in (*UNROLLED_RADICES, *range(7, 2**RADIX_BITS, 2)):
        while length % radix == 0:
            found.append(radix)
            length //= radix
    return found if length == 1 else None


def fixed_radices(points: int) -> list[int]:
    """Those of a kernel that is written for one power of two. Any other length has none."""
    if points < 2 or points & (points - 1):
        return []
    eights, rest = divmod(points.bit_length() - 1, 3)
    return [8] * eights + [2**rest] * bool(rest)


def pass_lengths(length: int, capacity: int) -> list[int]:
    """The fewest, and then the most even, passes through a local memory of `capacity` points."""
    if length <= capacity:
        return [length]
    factors = sorted(radices(length) or (), reverse=True)
    # A pass that strides through memory takes several rows at once, so that it moves whole cache lines.
    longest = max(capacity // 4, 2**RADIX_BITS)
    for count in range(2, len(factors)):
        passes = [1] * count
        for factor in factors:
            passes[passes.index(min(passes))] *= factor
        if max(passes) <= longest:
            return passes
    return factors
