"""The arithmetic of the smallest transforms."""

import math

from clgen.ir.dtypes import DType


def butterfly(radix: int, dtype: DType) -> list[str]:
    """C for each point of the transform of `x0`, `x1`... Opposite points share their cosine and their sine."""

    def scaled(weight: float, term: str) -> list[str]:
        return [f"{dtype.real.literal(weight)} * {term}"] if abs(weight) > 1e-9 else []

    points = []
    for point in range(radix):
        even, odd = ["x0"], []
        for leg in range(1, (radix + 1) // 2):
            angle = math.tau * (leg * point % radix) / radix
            even += scaled(math.cos(angle), f"(x{leg} + x{radix - leg})")
            odd += scaled(math.sin(angle), f"(x{leg} - x{radix - leg})")
        if radix % 2 == 0:
            even += scaled((-1) ** point, f"x{radix // 2}")
        turned = [f"({' + '.join(odd)}).yx * {dtype.literal(1 - 1j)}"] if odd else []
        points.append(" + ".join(even + turned))
    return points
