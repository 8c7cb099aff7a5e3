"""torch.fft, stft and istft against the CPU."""

import pytest
import torch

from tests.bridge.compare import DEVICE, compare, compare_errors, randn

sweep = pytest.mark.sweep
CLOSE = {"rtol": 1e-5, "atol": 1e-5}


@pytest.mark.parametrize("length", [1, 2, 8, 15, 49, 122, 400, 5000, pytest.param(134, marks=sweep)])
def test_real_transforms_and_their_gradients(length):
    compare(torch.fft.rfft, randn(3, length), norm="ortho", gradients=True, **CLOSE)
    spectrum = randn(3, length // 2 + 1, dtype=torch.complex64)
    compare(torch.fft.irfft, spectrum, n=length, norm="ortho", gradients=True, **CLOSE)


@pytest.mark.parametrize("name", ["fftn", "ifftn", "rfftn", "irfftn"])
@pytest.mark.parametrize("dim", [(0,), (2, 0), (1, 3, 2)])
def test_several_dimensions_of_a_view(name, dim):
    x = randn(4, 7, 6, 10, dtype=torch.float32 if name == "rfftn" else torch.complex64)
    compare(getattr(torch.fft, name), x.permute(2, 0, 3, 1)[1:, :, ::2], dim=dim, **CLOSE)


@sweep
def test_stft_and_istft():
    options = {"n_fft": 400, "hop_length": 160, "window": torch.hann_window(400), "normalized": True}
    compare(torch.stft, randn(2, 1600), return_complex=True, gradients=True, rtol=1e-4, atol=1e-4, **options)
    compare(torch.istft, randn(2, 201, 11, dtype=torch.complex64), gradients=True, rtol=1e-4, atol=1e-4, **options)


@pytest.mark.parametrize("length", [2**17, 3**10, pytest.param(100003, marks=sweep)])
def test_long_transforms_lose_only_a_few_roundings(length):
    x = randn(length, dtype=torch.complex64)
    exact = torch.fft.fft(x.to(torch.complex128))
    assert (torch.fft.fft(x.to(DEVICE)).cpu() - exact).norm() < 4 * 2**-23 * exact.norm()


def test_an_empty_batch_gives_an_empty_result():
    assert torch.fft.rfft(torch.empty(0, 8, device=DEVICE)).shape == (0, 5)


def test_errors():
    compare_errors(torch.fft.rfft, randn(3, 0))
    compare_errors(torch.fft.rfft, randn(8, dtype=torch.bfloat16))
    with pytest.raises(RuntimeError, match="for a spectrum of 3"):
        torch._fft_c2r(torch.empty(3, dtype=torch.complex64, device=DEVICE), [0], 0, 64)


def test_a_real_transform_overflows_only_where_its_result_does():
    compare(torch.fft.rfft, torch.tensor([3e38] + [0] * 15))
