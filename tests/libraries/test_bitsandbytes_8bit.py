"""bitsandbytes' LLM.int8() and its blockwise codes, against its own results on the CPU."""

import copy

import pytest
import torch

from tests.bridge.compare import compare, randn
from tests.libraries.layers import SIZE, assert_matches, check_one_row, dense_layer

bnb = pytest.importorskip("bitsandbytes")
pytestmark = pytest.mark.sweep
operators = torch.ops.bitsandbytes


def layers(inputs, outputs, threshold):
    """Each is quantised on its own device. In training the CPU would take another algorithm."""
    layer = bnb.nn.Linear8bitLt(inputs, outputs, has_fp16_weights=False, threshold=threshold)
    layer.load_state_dict(dense_layer(inputs, outputs, torch.float16)[0].state_dict())
    return [copy.deepcopy(layer).to(device).eval() for device in ("ocl", "cpu")]


def codes(*shape):
    return (randn(*shape) * 50).clamp(-127, 127).to(torch.int8)


@pytest.mark.parametrize("threshold", [0.0, 2.5, 6.0], ids=["plain", "outliers", "none found"])
def test_one_row_matches_the_cpu_in_little_memory(threshold):
    check_one_row(*layers(SIZE, SIZE, threshold), torch.float16)


@pytest.mark.parametrize("threshold", [0.0, 2.5])
@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_batch_and_its_gradient(threshold, is_compiled):
    ours, theirs = layers(64, 48, threshold)
    results = []
    for layer, device in ((torch.compile(ours) if is_compiled else ours, "ocl"), (theirs, "cpu")):
        x = randn(2, 9, 64, dtype=torch.float16).to(device).requires_grad_()
        results.append((y := layer(x), *torch.autograd.grad(y, x, randn(*y.shape, dtype=y.dtype).to(device))))
    for pair in zip(*results, strict=True):
        assert_matches(*pair)


@pytest.mark.parametrize("threshold", [0.0, 2.0, 9.0])
def test_rows_get_the_cpus_codes(threshold):
    x = randn(9, 70, dtype=torch.float16)
    x[3] = 0
    by_row, stats, _ = compare(operators.int8_vectorwise_quant, x, threshold)
    compare(operators.int8_vectorwise_dequant, by_row.cpu(), stats.cpu())


@pytest.mark.parametrize("threshold", [0.0, 2.0])
def test_columns_get_the_codes_of_the_transposed_rows(threshold):
    """The CPU has no such operator. Of a column, only the outliers themselves are left out."""
    x = randn(9, 70, dtype=torch.float16)
    by_row, row_stats, outliers = operators.int8_vectorwise_quant(x, threshold)
    by_column, column_stats, _ = operators.int8_vectorwise_quant(x.where(x.abs() < (threshold or 99), 0).T)
    expected = by_row, by_column.T, row_stats, column_stats, outliers
    torch.testing.assert_close(operators.int8_double_quant(x.to("ocl"), threshold), expected, check_device=False)


def test_integer_products():
    x, weight, stats = codes(5, 70), codes(11, 70), (randn(5).abs(), randn(11).abs())
    totals = compare(operators.int8_linear_matmul, x, weight).cpu()
    compare(operators.int8_linear_matmul.out, x, weight, torch.zeros(5, 11, dtype=torch.int32))
    # By definition, because the CPU's constant for 1 / 127² is off in its fifth digit.
    scaled = operators.int8_mm_dequant(
        *(each.to("ocl") for each in (totals, *stats)), torch.float32, randn(11).to("ocl")
    )
    torch.testing.assert_close(scaled.cpu(), totals * torch.outer(*stats) / 127**2 + randn(11))
    compare(operators.int8_scaled_mm, x, weight.T.contiguous().T, *stats)
    with pytest.raises(ValueError, match="col_stats must have 11 elements"):
        operators.int8_scaled_mm(*(each.to("ocl") for each in (x, weight, stats[0], stats[0])))


@pytest.mark.parametrize("shape, size, dtype", [((4, 512), 256, torch.float32), ((7, 99), 100, torch.bfloat16)])
def test_blockwise_codes_are_the_nearest(shape, size, dtype):
    """The CPU's encoder goes through a grid of 65,536 points, and so may take a neighbour. Its decoder is exact."""
    x, table = randn(*shape, dtype=dtype) ** 3, bnb.functional.create_dynamic_map()
    x.view(-1)[:size] = 0
    found, absmax = (each.cpu() for each in operators.quantize_blockwise(x.to("ocl"), table.to("ocl"), size))
    assert torch.equal(absmax, operators.quantize_blockwise(x, table, size)[1])
    fractions = (x.flatten() / absmax.repeat_interleave(size)[: x.numel()]).nan_to_num()
    distances = (fractions[:, None] - table).abs()  # a fraction of two short floats can be a midpoint
    assert (distances.gather(1, found.long().view(-1, 1)) - distances.amin(1, True)).max() <= 2**-23
    expected = compare(operators.dequantize_blockwise, found, absmax, table, size, dtype)
    out = torch.empty_like(expected)
    operators.dequantize_blockwise.out(found.to("ocl"), absmax.to("ocl"), table.to("ocl"), size, dtype, out)
    assert torch.equal(out, expected)
