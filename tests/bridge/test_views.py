import pytest
import torch

from tests.bridge.device_helpers import upload
from torch_bridge.device import transfers

VIEWS = {
    "view": lambda x: x.view(6, 4),
    "reshape": lambda x: x[:, 1:].reshape(2, 8),
    "permute": lambda x: x.permute(2, 0, 1),
    "slice": lambda x: x[1:, ::2, 1],
    "scalar": lambda x: x[1, 2, 3],
    "nothing": lambda x: x[:, 3:],
    "expand": lambda x: x[:, :1].expand(5, 2, 3, 4),
    "as_strided": lambda x: x.as_strided((3, 3), (2, 1), 5),
    "unfold": lambda x: x.unfold(2, 2, 1),
    "diagonal": lambda x: x.diagonal(1, 1, 2),
    "split": lambda x: x.split(2, 1)[1],
    "unbind": lambda x: x.unbind(2)[3],
    "in place": lambda x: x.detach().transpose_(0, 2).unsqueeze_(1),
    "dtype": lambda x: x.view(torch.int16),
    "complex": lambda x: torch.view_as_complex(x[..., 2:]),
    "real": lambda x: torch.view_as_real(x.view(torch.complex64)),
    "conjugate": lambda x: x.view(torch.complex64).conj(),
    "negative": lambda x: x.view(torch.complex64).conj().imag,
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_view_is_the_cpus(view):
    host = torch.arange(24.0).view(2, 3, 4)
    base = upload(host)
    actual, expected = view(base), view(host)
    assert actual.untyped_storage() is base.untyped_storage()
    assert actual.storage_offset() == expected.storage_offset()
    copied = transfers.to_host(actual)
    assert (copied.is_conj(), copied.is_neg()) == (expected.is_conj(), expected.is_neg())
    torch.testing.assert_close(copied, expected, rtol=0, atol=0, check_stride=True)


def test_impossible_views_are_refused():
    tensor = torch.empty(3, 4, device="ocl")
    with pytest.raises(RuntimeError, match="out of bounds"):
        tensor.as_strided((13,), (1,))
    with pytest.raises(RuntimeError, match="not compatible"):
        tensor.t().view(12)


def test_is_set_to():
    tensor = torch.empty(3, device="ocl")
    assert torch.empty(0, device="ocl").set_(tensor).is_set_to(tensor)
    assert not tensor[1:].is_set_to(tensor)
