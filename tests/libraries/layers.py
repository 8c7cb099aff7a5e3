"""The two tests that a layer in any format of weights must pass."""

import torch

from tests.bridge.compare import randn

SIZE = 1024
MOST_TEMPORARY_BYTES = SIZE * SIZE * 2 // 8  # an eighth of the weight in 16 bits


def dense_layer(inputs=SIZE, outputs=SIZE, dtype=torch.bfloat16):
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(inputs, outputs, dtype=dtype)).requires_grad_(False)


def assert_matches(actual, expected, roundings=2):
    """Sums cancel, so errors are measured against the largest result. float32 has the errors of a long sum."""
    assert actual.device.type == "ocl"
    share = roundings * max(torch.finfo(expected.dtype).eps, 2e-6)
    torch.testing.assert_close(actual.cpu(), expected, rtol=0, atol=share * expected.abs().max().item())


def temporary_bytes(function, *arguments):
    """Of a warm call, with its result."""
    function(*arguments)
    torch.ocl.reset_peak_memory_stats()
    before = torch.ocl.memory_allocated()
    function(*arguments)
    return torch.ocl.max_memory_allocated() - before


@torch.no_grad()
def check_one_row(layer, reference, dtype=torch.bfloat16):
    x = randn(1, SIZE, dtype=dtype)
    assert_matches(layer(x.to("ocl")), reference(x))
    used = temporary_bytes(layer, x.to("ocl"))
    print(f"{used} temporary bytes")
    assert 0 < used < MOST_TEMPORARY_BYTES
