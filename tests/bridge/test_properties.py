"""Operators of every family on seeded views: any order, gaps, offsets, broadcasting, dtypes and empty shapes."""

import random

import pytest
import torch
from torch.nn import functional

from tests.bridge.compare import WIDEST, compare, random_view

DTYPES = (torch.float32, torch.int64, torch.float64, torch.int32, torch.uint8, torch.bool)
OPERATORS = {
    "sum": lambda x, y, dim: (x * y).sum(dim),
    "amax": lambda x, y, dim: torch.maximum(x, y).amax(dim, keepdim=True),
    "cumsum": lambda x, y, dim: x.cumsum(dim),
    "sort": lambda x, y, dim: x.sort(dim=dim, stable=True),
    "cat": lambda x, y, dim: torch.cat(torch.broadcast_tensors(x, y), dim),
    "gather": lambda x, y, dim: x.gather(dim, x.argsort(dim=dim, stable=True)),
    "mask": lambda x, y, dim: torch.masked_select(x, y > 0),
    "assign": lambda x, y, dim: x.index_put_((x > 0,), y.sum().to(x.dtype).clamp(max=x.new_ones(()))),
    "flip": lambda x, y, dim: x.flip(dim).roll(1, dim),
    "softmax": lambda x, y, dim: x.softmax(dim),
    "layer_norm": lambda x, y, dim: functional.layer_norm(x.to(WIDEST), x.shape[dim:]),
    "matmul": lambda x, y, dim: x.unsqueeze(0).mT @ x.unsqueeze(0),
    "pad": lambda x, y, dim: functional.pad(x, (2, 1)),
    "copy": lambda x, y, dim: torch.where(y != 0, x, y).to(torch.int32),
}


@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.parametrize(("count", "dtypes"), [(4, DTYPES[:1]), pytest.param(40, DTYPES, marks=pytest.mark.sweep)])
def test_views_give_the_values_of_the_cpu(name, count, dtypes):
    generator, compared = random.Random(name), 0
    while compared < count:
        shape = [generator.choice((0, 1, 2, 3, 3, 5, 5, 17)) for _ in range(generator.randint(2, 4))]
        x, y = (random_view(generator, shape, generator.choice(dtypes)) for _ in range(2))
        dim = generator.randrange(-x.dim(), 0)
        try:
            OPERATORS[name](x.clone(), y, dim)
        except (RuntimeError, IndexError):  # the CPU has no such operation, so there is nothing to compare with
            continue
        compare(OPERATORS[name], x, y, dim, strides=False)
        compared += 1


def test_more_dimensions_than_numpy_broadcasts():
    x = torch.arange(6.0).view(*[1] * 38, 2, 3)
    compare(lambda x: (x + x).sum(-1), x)
