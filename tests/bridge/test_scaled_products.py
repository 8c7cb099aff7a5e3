"""`torch._scaled_mm`, against the CPU's where that has the form, and otherwise against a product in float64."""

import pytest
import torch
import torch.nn.functional as F

from tests.bridge.compare import DEVICE, compare, compare_errors, randn

E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2
sweep = pytest.mark.sweep
ONE = torch.tensor(1.0)


def factors(rows, columns, depth, left=E4M3, right=E4M3):
    return randn(rows, depth).to(left), randn(columns, depth, seed=1).to(right).t()


def scales(*shape, seed=0):
    return randn(*shape, seed=seed).abs() + 0.25


def on_device(function, *arguments, **keywords):
    moved = (each.to(DEVICE) if isinstance(each, torch.Tensor) else each for each in arguments)
    return function(*moved, **keywords).cpu()


def spread(scale, shape, block):
    return scale.repeat_interleave(block[0], 0).repeat_interleave(block[1], 1)[: shape[0], : shape[1]].double()


def assert_is_product(actual, left, right):
    torch.testing.assert_close(actual, (left @ right).float(), rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize(
    ("rows", "left", "right"),
    [
        pytest.param(1, E4M3, E4M3, marks=sweep),
        (19, E5M2, E4M3),
        pytest.param(3, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz, marks=sweep),
        pytest.param(0, E4M3, E4M3, marks=sweep),
    ],
    ids=str,
)
def test_row_wise_scales_and_a_bias(rows, left, right):
    a, b = factors(rows, 40, 96, left, right)
    by_row, by_column, bias = scales(rows, 1), scales(1, 40), randn(40)
    actual = on_device(torch._scaled_mm, a, b, by_row, by_column, bias, out_dtype=torch.float32)
    assert_is_product(actual - bias, a.double() * by_row, b.double() * by_column)


@sweep
@pytest.mark.parametrize("dtype", [None, torch.bfloat16], ids=str)
def test_tensor_wise_scales(dtype):
    a, b = randn(5, 32, dtype=torch.int32).to(E4M3), randn(16, 32, dtype=torch.int32).to(E4M3).t()
    compare(torch._scaled_mm, a, b, torch.tensor(0.5), torch.tensor([0.25]), out_dtype=dtype, rtol=0, atol=0)


@sweep
def test_only_a_float8_result_is_divided_by_its_scale():
    a = torch.ones(2, 16).to(E4M3)
    for dtype, expected in ((E5M2, 4), (torch.float32, 16)):
        actual = on_device(torch._scaled_mm, a, a.t(), ONE, ONE, None, ONE * 4, out_dtype=dtype)
        assert actual.tolist() == [[expected] * 2] * 2


@sweep
@pytest.mark.parametrize(("sizes", "left_rows", "right_columns"), [((2, 256, 256), 1, 128), ((130, 24, 272), 128, 1)])
def test_block_wise_scales(sizes, left_rows, right_columns):
    (a, b), (rows, columns, depth) = factors(*sizes), sizes
    blocks = -(-depth // 128)
    by_left, by_right = scales(-(-rows // left_rows), blocks), scales(blocks, -(-columns // right_columns), seed=1)
    actual = on_device(torch._scaled_mm, a, b, by_left, by_right, out_dtype=torch.float32)
    left = a.double() * spread(by_left, a.shape, (left_rows, 128))
    assert_is_product(actual, left, b.double() * spread(by_right, b.shape, (128, right_columns)))


@sweep
@pytest.mark.skipif(not hasattr(F, "scaled_mm"), reason="this torch has no recipes")
def test_recipes():
    (a, b), kinds = factors(2, 256, 256), F.ScalingType
    by_left, by_right = scales(2, 2), scales(4, 2)
    cases = [
        (ONE * 2, kinds.TensorWise, ONE * 3, kinds.TensorWise, 2, 3),
        (scales(2, 1), kinds.RowWise, scales(1, 256), kinds.RowWise, scales(2, 1), scales(1, 256)),
    ]
    spread_left = spread(by_left, a.shape, (1, 128))
    for scale, kind, spread_right in (
        (by_right, kinds.BlockWise128x128, spread(by_right, b.shape, (128, 128))),
        (scales(256, 2), kinds.BlockWise1x128, spread(scales(256, 2).t(), b.shape, (128, 1))),
    ):
        cases.append((by_left, kinds.BlockWise1x128, scale, kind, spread_left, spread_right))
    for *arguments, left, right in cases:
        actual = on_device(F.scaled_mm, a, b, *arguments, output_dtype=torch.float32)
        assert_is_product(actual, a.double() * left, b.double() * right)
    with pytest.raises(NotImplementedError, match="scale_a must be one tensor"):
        on_device(F.scaled_mm, a, b, ONE, kinds.BlockWise1x32, ONE, kinds.BlockWise1x32)
    with pytest.raises(ValueError, match=r"scale_b must have shape \(1, 256\)"):
        on_device(F.scaled_mm, a, b, scales(2, 1), kinds.RowWise, scales(256, 1), kinds.RowWise)


def test_one_row_makes_no_wide_copy_of_the_weight():
    a, b, one = (each.to(DEVICE) for each in (*factors(1, 512, 1024), ONE))
    torch.ocl.reset_peak_memory_stats()
    before = torch.ocl.memory_allocated()
    actual = torch._scaled_mm(a, b, one, one, out_dtype=torch.float32)
    assert torch.ocl.max_memory_allocated() - before < b.numel() // 4
    assert_is_product(actual.cpu(), a.cpu().double(), b.cpu().double())


@sweep
def test_compiled_with_the_input_narrowed_on_the_way():
    def layer(x, weight, scale):
        return torch._scaled_mm((x * 4).to(E4M3), weight, scale, scale, out_dtype=torch.float32).relu()

    arguments = randn(3, 96), factors(3, 48, 96)[1], torch.tensor(0.5)
    actual = on_device(torch.compile(layer, fullgraph=True), *arguments)
    torch.testing.assert_close(actual, layer(*arguments))


def test_errors():
    a, b = factors(2, 3, 16)
    compare_errors(torch._scaled_mm, a[0], b, ONE, ONE, match="mat1 must be a matrix")
    compare_errors(torch._scaled_mm, a, a, ONE, ONE, match="cannot be multiplied")
    compare_errors(torch._scaled_mm, a, b, ONE, ONE, torch.ones(4), match="Bias must be size 3 but got 4")
    compare_errors(torch._scaled_mm, a, b, ONE, ONE, None, torch.ones(2), match="scale_result must be a float scalar")
    for arguments, message in [
        ((a.float(), b, ONE, ONE), "mat1 to be Float8"),
        ((a, b, ONE, torch.ones(3)), "Invalid scaling configuration"),
        ((a, b, torch.ones(2, 1), torch.ones(3, 1)), "Invalid scaling configuration"),
        ((a, b, ONE.int(), ONE), "Scales are floats"),
    ]:
        with pytest.raises(ValueError, match=message):
            on_device(torch._scaled_mm, *arguments)
    with pytest.raises(RuntimeError, match="out_dtype must be a float"):
        on_device(torch._scaled_mm, a, b, ONE, ONE, out_dtype=torch.int32)
