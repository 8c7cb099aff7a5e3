"""How heavy a problem is."""

from clgen.kernels.contract import Problem

FLOPS_PER_BYTE = 16  # of a typical device


def cost(problem: Problem) -> float:
    """A guess at one call's time before it has been timed, as the bytes that could be moved in that time."""
    if not any(operand.size for operand in problem.outputs):
        return 0
    return problem.bytes + problem.flops / FLOPS_PER_BYTE
