"""quanto's weights, against its own results on the CPU. 8 bits are one operator; fewer need the compiler."""

import copy

import pytest
import torch

from tests.bridge.compare import compare, randn
from tests.libraries.layers import assert_matches, check_one_row, dense_layer

quanto = pytest.importorskip("optimum.quanto")
pytestmark = pytest.mark.sweep


def quantized(layer, weights, device="cpu"):
    layer = copy.deepcopy(layer).to(device)
    quanto.quantize(layer, weights=weights)
    quanto.freeze(layer)
    return layer


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


@pytest.mark.parametrize(
    "weights, is_compiled", [("qint8", False), ("qfloat8", False), ("qint8", True), ("qint4", True), ("qint2", True)]
)
def test_one_row_matches_the_cpu_in_little_memory(weights, is_compiled):
    ours, theirs = quantized(dense_layer(), weights).to("ocl"), quantized(dense_layer(), weights)
    check_one_row(torch.compile(ours) if is_compiled else ours, theirs)


@pytest.mark.parametrize("weights", ["qint8", "qint4"])
def test_quantised_here_a_layer_matches_the_cpu_eagerly(weights):
    ours, theirs = (quantized(dense_layer(256, 48, torch.float32), weights, device) for device in ("ocl", "cpu"))
    x = randn(2, 3, 256)
    assert_matches(ours(x.to("ocl")), theirs(x))


@pytest.mark.parametrize(
    "dtype, scales", [(torch.int8, (9, 1)), (torch.float32, ()), (torch.float16, (1, 40)), (torch.float8_e5m2, (9, 1))]
)
def test_activations_and_scales_of_any_kind(dtype, scales):
    arguments = (randn(2, 3, 40) * 9).to(dtype), randn(9, 40, dtype=torch.int8), randn(*scales)
    operator = torch.ops.quanto.qbytes_mm
    assert_matches(operator(*(each.to("ocl") for each in arguments)), operator(*arguments))


@pytest.mark.parametrize("bits, shape", [(4, (5, 7)), (2, (6,))])
def test_unpacking(bits, shape):
    compare(torch.ops.quanto.unpack, randn(*shape, dtype=torch.uint8) * 27, bits)


def test_bad_arguments_are_named():
    x, weight = torch.zeros(1, 8, device="ocl"), torch.zeros(4, 8, dtype=torch.int8, device="ocl")
    with pytest.raises(RuntimeError, match=r"scales of shape \[1, 1, 8\]"):
        torch.ops.quanto.qbytes_mm(x, weight, x[None])
    with pytest.raises(RuntimeError, match="not 3 from"):
        torch.ops.quanto.unpack(weight.view(torch.uint8), 3)


@pytest.mark.parametrize("dtype, is_autocast", [(torch.float32, False), (torch.float64, False), (torch.float32, True)])
def test_the_product_keeps_its_gradient_and_its_precision(dtype, is_autocast):
    def results(device):
        x, scales = (randn(*shape, dtype=dtype).to(device) for shape in ((2, 40), (9, 1)))
        weight = randn(9, 40, dtype=torch.int8).to(device)
        with torch.autocast(device, torch.bfloat16, enabled=is_autocast):
            plain, tracked = (
                torch.ops.quanto.qbytes_mm(each, weight, scales) for each in (x.clone(), x.requires_grad_())
            )
        return plain, torch.autograd.grad(tracked.sum(), x)[0].to(plain.dtype)

    for actual, expected in zip(results("ocl"), results("cpu"), strict=True):
        assert_matches(actual, expected)
