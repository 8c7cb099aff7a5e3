"""What users first try, on a device with the least that OpenCL promises. One child runs the checks."""

import pytest
import torch
from torch import nn

from clgen.errors import UnsupportedError
from tests.bridge.compare import compare, randn
from tests.bridge.device_helpers import run_program

EXACT = {"rtol": 0, "atol": 0}


def printing():
    for x in (torch.tensor([1.5, 2.25]), randn(40, 40) * 1e9, randn(3).half(), torch.tensor([1 + 2j]), randn(0)):
        assert repr(x.to("ocl")).split(", device")[0].split(",\n       device")[0][:-1] in repr(x)[:-1] + ", "


def loss_scaling():
    weight, scaler = nn.Parameter(torch.ones(3, device="ocl")), torch.amp.GradScaler("ocl", init_scale=41.0)
    scaler.scale(weight.square().sum()).backward()
    scaler.step(torch.optim.SGD([weight], 0.25))
    scaler.update()
    assert weight.tolist() == (1 - 0.25 * (82 * torch.tensor([41.0] * 3).reciprocal())).tolist()
    assert scaler.get_scale() == 41


def counting():
    places, weights = torch.tensor([0, 2, 2]).to("ocl"), torch.tensor([0.5, 2048, 1], dtype=torch.float16).to("ocl")
    assert places.bincount(weights).tolist() == [0.5, 0, 2049]
    with pytest.raises(UnsupportedError, match="has no float64"):
        weights.double()


def division():
    b = torch.arange(1.0, 1001)
    assert (7 * b * (1 / b)).trunc().ne(7).sum() > 50
    for mode in (None, "trunc", "floor"):
        compare(torch.div, 7 * b, b, rounding_mode=mode, **EXACT)
    compare(torch.div, randn(5000), randn(5000, seed=1), **EXACT)
    edges = torch.tensor([0.0, -0.0, 1, -3, torch.inf, torch.nan])
    compare(lambda a, b: (a / b, (a / b).signbit() & (a == 0) & (b.abs() > 0)), edges[:, None], edges, **EXACT)
    compare(torch.sqrt, torch.cat([b * b, edges]), **EXACT)
    repeated = b[None, :, None].repeat(1, 1, 41)
    compare(nn.functional.avg_pool1d, repeated, 41, gradients=True, **EXACT)
    compare(nn.functional.embedding_bag, torch.arange(1000)[:, None].repeat(1, 41), b[:, None], **EXACT)
    compare(torch.histc, torch.arange(41.0), 41, 0, 41, **EXACT)
    compare(lambda x: nn.functional.interpolate(x, 123, mode="nearest"), randn(1, 1, 41), **EXACT)


def small_floats():
    """Their subnormal numbers are normal ones in float32."""
    for dtype, bits in ((torch.float16, torch.int16), (torch.float8_e4m3fn, torch.int8)):
        compare(
            lambda x, dtype=dtype: (x.float(), x.float().to(dtype)), torch.arange(100).to(bits).view(dtype), **EXACT
        )


def test_first_steps():
    run_program(f"""
        from tests.portability import modest
        modest.impose(["division", "denormals", "float64"])
        import {__name__} as checks
        for name in ("printing", "loss_scaling", "counting", "division", "small_floats"):
            getattr(checks, name)()
    """)
