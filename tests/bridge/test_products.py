import math
from collections import Counter

import pytest
import torch
import torch.nn.functional as F

from tests.bridge.compare import compare, compare_errors, randn
from torch_bridge.dispatch import cache
from torch_bridge.dispatch.counting import counting
from torch_bridge.operators import convolution

CLOSE = {"rtol": 1e-5, "atol": 3e-5}


def test_matrix_products_and_their_gradients():
    compare(torch.mm, randn(9, 14)[1:, ::2], randn(5, 7).t(), gradients=True, **CLOSE)
    compare(torch.addmm, randn(5), randn(8, 7), randn(7, 5), beta=0.5, alpha=-2, gradients=True, **CLOSE)
    compare(torch.baddbmm, randn(1, 4, 1), randn(3, 4, 6), randn(1, 6, 5).expand(3, 6, 5), alpha=3, **CLOSE)
    compare(torch.addbmm, randn(4, 5), randn(3, 4, 6), randn(3, 6, 5), **CLOSE)
    compare(torch.addmv, randn(4), randn(4, 6), randn(6), beta=2, **CLOSE)
    compare(torch.addr, randn(4, 1), randn(4), randn(6, dtype=torch.int32), **CLOSE)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.int64, torch.complex64])
def test_matrix_products_keep_their_dtype(dtype):
    compare(lambda a, b: a.conj() @ b, randn(6, 9, dtype=dtype), randn(9, 4, dtype=dtype))


def test_large_integers_multiply_exactly():
    result = compare(torch.mm, torch.tensor([[2**40 + 1, 3]]), torch.tensor([[2**20], [1]]))
    assert result.item() == 2**60 + 2**20 + 3


def test_beta_zero_ignores_nan_and_an_empty_depth_leaves_the_addend():
    compare(torch.addmm, torch.full((8, 5), math.nan), randn(8, 7), randn(7, 5), beta=0, **CLOSE)
    compare(torch.addmm, randn(8, 5), randn(8, 0), randn(0, 5), beta=2)
    compare(torch.mm, randn(0, 3), randn(3, 5))


def test_matrix_products_in_place_and_into_out():
    compare(lambda c, a, b: c.addmm_(a, b), randn(5, 8).t(), randn(8, 7), randn(7, 5), **CLOSE)
    compare(lambda a, out: torch.mm(a, a, out=out), randn(6, 6), torch.empty(0), **CLOSE)


def test_matrix_products_raise_the_errors_of_the_cpu():
    compare_errors(torch.mm, randn(2, 3), randn(4, 5))
    compare_errors(torch.mm, randn(2, 3), randn(3, 5, dtype=torch.float16))
    compare_errors(torch.bmm, randn(2, 3, 4), randn(3, 4, 5))
    compare_errors(torch.mv, randn(2, 3), randn(4))
    compare_errors(torch.addmm, randn(3, 3), randn(2, 3), randn(3, 5))


CONVOLUTIONS = {
    "grouped": (F.conv2d, (2, 6, 10, 19), (8, 3, 3, 5), {"stride": (1, 2), "padding": (1, 2), "groups": 2}),
    "depthwise_multiplier": (F.conv2d, (2, 3, 8, 8), (6, 1, 3, 3), {"padding": 2, "dilation": 2, "groups": 3}),
    "1d_stride_beyond_filter": (F.conv1d, (2, 3, 23), (4, 3, 2), {"stride": 3}),
    "transposed": (F.conv_transpose1d, (2, 4, 7), (4, 2, 3), {"stride": 2, "padding": 1, "output_padding": 1}),
    "transposed_dilated": (F.conv_transpose1d, (2, 4, 7), (4, 2, 3), {"dilation": 3, "output_padding": 2}),
    "3d": (F.conv3d, (1, 2, 4, 5, 6), (3, 2, 2, 3, 2), {"padding": (0, 1, 1)}),
}


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_convolutions_and_their_gradients(name):
    function, image, weight, options = CONVOLUTIONS[name]
    filters = weight[1] if "transposed" in name else weight[0]
    compare(function, randn(*image), randn(*weight), randn(filters), gradients=True, rtol=1e-5, atol=1e-4, **options)


def test_a_channels_last_image_gives_a_channels_last_result():
    image = randn(2, 4, 5, 6).contiguous(memory_format=torch.channels_last)
    result = compare(F.conv2d, image, randn(8, 4, 3, 3), padding=1, gradients=True, **CLOSE)
    assert result.is_contiguous(memory_format=torch.channels_last)


def test_convolutions_refuse_bad_arguments():
    compare_errors(F.conv2d, randn(1, 3, 5, 5), randn(2, 4, 3, 3))
    compare_errors(F.conv2d, randn(1, 3, 5, 5), randn(2, 3, 3, 3, dtype=torch.float16), match="should be the same")
    compare_errors(F.conv_transpose2d, randn(1, 3, 5, 5), randn(3, 2, 3, 3), output_padding=1, match="output padding")


def test_tf32_is_used_only_while_torch_allows_it():
    x, weight = randn(2, 3, 4, 4).to("ocl"), randn(4, 3, 1, 1).to("ocl")

    def precisions():
        x[0, 0] @ x[0, 1], F.conv2d(x, weight), x[0, 0].half() @ x[0, 1].half()
        found = [problem.precision for problem in counts if problem.family in ("gemm", "conv")]
        counts.clear()
        return found

    with counting(counts := Counter()):
        assert precisions() == ["full", "full", "full"]
        try:
            torch.set_float32_matmul_precision("high")
            assert precisions() == ["tf32", "tf32", "full"]
            with torch.backends.cudnn.flags(allow_tf32=False):
                assert precisions() == ["tf32", "full", "full"]
        finally:
            torch.set_float32_matmul_precision("highest")
        assert precisions() == ["full", "full", "full"]


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("frozen", [None, 0, 1])
def test_a_convolution_on_channels_last_copies_keeps_its_values_and_strides(monkeypatch, transposed, frozen):
    asked = []
    monkeypatch.setattr(convolution, "prefers_channels_last", lambda image: asked.append(image) or True)
    cache.clear_plans()

    def convolve(*operands):
        x, weight = (each.detach() if at == frozen else each for at, each in enumerate(operands))
        result = (torch.conv_transpose2d if transposed else torch.conv2d)(x, weight, padding=1)
        return result + 0 * operands[frozen or 0].sum()

    side = 17 + [None, 0, 1].index(frozen) + 8 * transposed  # a shape of its own, so that none is already planned
    compare(convolve, randn(2, 32, side, 16), randn(32, 32, 3, 3), gradients=True, rtol=1e-4, atol=1e-3)
    assert asked


def test_products_of_bytes_are_summed_in_32_bits():
    left, right = torch.full((20, 520), -128, dtype=torch.int8), randn(24, 520, dtype=torch.int8) * 14
    assert torch.equal(compare(torch._int_mm, left, right.t()).cpu(), left.int() @ right.int().t())
