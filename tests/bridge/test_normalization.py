import pytest
import torch
import torch.nn.functional as F

from tests.bridge.compare import DEVICE, compare, compare_errors, randn

aten = torch.ops.aten
CLOSE = {"rtol": 1e-5, "atol": 2e-5}  # gradients are sums of hundreds of float32 terms, added in another order
IMAGES = {
    "contiguous": randn(3, 6, 4, 5),
    "channels last": randn(3, 6, 4, 5).contiguous(memory_format=torch.channels_last),
    "sliced": randn(4, 6, 5, 9)[1:, ..., ::2].transpose(2, 3),
    "matrix": randn(7, 6),
}


def affine(*shape):
    return randn(*shape, seed=1), randn(*shape, seed=2)


def running():
    return randn(6, seed=3), randn(6, seed=4).abs() + 0.5


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("layout", IMAGES)
def test_batch_norm(layout, training):
    def function(x, weight, bias, mean, variance):
        return aten.native_batch_norm(x, weight, bias, mean.detach(), variance.detach(), training, 0.3, 1e-3)

    compare(function, IMAGES[layout], *affine(6), *running(), gradients=True, **CLOSE)


def test_batch_norm_variants():
    x, arguments = IMAGES["contiguous"], (*affine(6), *running())
    compare(aten._native_batch_norm_legit, x, *arguments, True, 0.1, 1e-5)
    compare(aten._native_batch_norm_legit_functional, x, *arguments, True, 0.1, 1e-5)
    compare(aten._native_batch_norm_legit.no_stats, x, None, None, True, 0.1, 1e-5)
    compare(aten._native_batch_norm_legit_no_training, x, *arguments, 0.1, 1e-5)
    compare(aten._batch_norm_no_update, x, *arguments, 0.1, 1e-5)

    def with_update(x, weight, bias, mean, variance):
        return aten._batch_norm_with_update(x, weight, bias, mean.detach(), variance.detach(), 0.1, 1e-5)

    compare(with_update, x, *arguments, gradients=True, **CLOSE)
    outs = {"out": torch.zeros_like(x), "save_mean": torch.zeros(6), "save_invstd": torch.zeros(6)}
    compare(aten.native_batch_norm.out, x, *arguments, True, 0.1, 1e-5, **outs)
    compare(aten._native_batch_norm_legit.out, x, *arguments, True, 0.1, 1e-5, **outs)


def test_only_the_wanted_gradients_are_computed():
    x, (mean, inverse) = IMAGES["contiguous"], running()
    for wanted in ([False, True, False], [False, False, False]):
        arguments = (randn(*x.shape, seed=5), x, None, None, None, mean, inverse, True, 1e-5, wanted)
        compare(aten.native_batch_norm_backward, *arguments, **CLOSE)


def test_instance_norm():
    compare(F.instance_norm, randn(2, 3, 50) + 3, gradients=True, **CLOSE)


def test_a_16_bit_input_keeps_its_dtype_beside_float32_parameters():
    x = IMAGES["sliced"].bfloat16()
    compare(aten.native_batch_norm, x, *affine(6), *running(), True, 0.1, 1e-5)
    compare(aten.native_layer_norm, x, [5], *affine(5), 1e-5)
    compare(aten.native_layer_norm, x, [5], None, None, 1e-5)


@pytest.mark.parametrize("layout", IMAGES)
@pytest.mark.parametrize("rank", [1, 2])
def test_layer_norm(layout, rank):
    shape = IMAGES[layout].shape[-rank:]
    compare(aten.native_layer_norm, IMAGES[layout], list(shape), *affine(*shape), 1e-3, gradients=True, **CLOSE)


@pytest.mark.parametrize("shape", [(0, 4), (2, 0)])
def test_layer_norm_of_nothing(shape):
    compare(aten.native_layer_norm, randn(*shape), shape[1:], *affine(shape[1]), 1e-5, gradients=True)


def test_layer_norm_with_a_large_mean():
    x = randn(3, 500) + 1e4
    expected = F.layer_norm(x.double(), (500,)).float()
    torch.testing.assert_close(F.layer_norm(x.to(DEVICE), (500,)).cpu(), expected)


@pytest.mark.parametrize("layout", ["contiguous", "sliced"])
def test_rms_norm(layout):
    compare(F.rms_norm, IMAGES[layout], (5,), randn(5), 1e-3, gradients=True, **CLOSE)


def test_the_default_eps_of_rms_norm():
    compare(F.rms_norm, (randn(3, 8) * 1e-3).bfloat16(), (8,))


@pytest.mark.parametrize(("layout", "groups"), [("contiguous", 2), ("channels last", 3), ("contiguous", 6)])
def test_group_norm(layout, groups):
    compare(aten.native_group_norm, IMAGES[layout], *affine(6), 3, 6, 20, groups, 1e-3, gradients=True, **CLOSE)


def test_errors():
    x = IMAGES["contiguous"]
    compare_errors(F.layer_norm, x, (4,))
    compare_errors(F.layer_norm, x, (5,), randn(4))
    compare_errors(F.layer_norm, x, ())
    compare_errors(F.layer_norm, x, (5,), randn(5).half(), match="mixed dtype")
    compare_errors(F.layer_norm, x.long(), (5,), match="not implemented for")
    compare_errors(aten.native_group_norm, x, None, None, 3, 6, 20, 4, 1e-5)
    compare_errors(aten.native_batch_norm, x[:0], None, None, None, None, True, 0.1, 1e-5)
    with pytest.raises(RuntimeError, match="weight should contain 6 elements not 5"):
        aten.native_batch_norm(x.to(DEVICE), randn(5).to(DEVICE), None, None, None, True, 0.1, 1e-5)


def test_a_large_layer_norm_of_a_transposed_input():
    compare(torch.layer_norm, randn(2, 96, 130).mT, (96,), randn(96), randn(96), gradients=True, rtol=1e-4, atol=1e-4)
