"""Uses operators of its own, and `run_on_cpu` directly, so that new kernels do not take the cases away."""

import warnings

import pytest
import torch

from clgen.config import config
from tests.bridge.device_helpers import upload, values
from torch_bridge.device import transfers
from torch_bridge.dispatch.fallback import run_on_cpu

aten = torch.ops.aten
cpu_only = torch.library.Library("fallback_tests", "DEF")
cpu_only.define("double(Tensor x) -> Tensor")
cpu_only.impl("double", lambda x: x * 2, "CPU")
cpu_only.define("bump_then_read(Tensor(a!) written, Tensor read) -> Tensor")
cpu_only.impl("bump_then_read", lambda written, read: (written.add_(10), read.clone())[1], "CPU")
ops = torch.ops.fallback_tests


@pytest.fixture(autouse=True)
def allowed(monkeypatch):
    monkeypatch.setattr(config, "fallback", "allow")
    torch.ocl.reset_fallbacks()
    yield
    torch.ocl.reset_fallbacks()


def test_warns_once_at_the_users_line():
    config.fallback = "warn"
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert values(ops.double(ops.double(upload(torch.arange(2))))) == [0, 4]
    (warning,) = caught
    assert (warning.category, warning.filename) == (torch.ocl.FallbackWarning, __file__)
    assert "fallback_tests.double" in str(warning.message)


@pytest.mark.filterwarnings("error")
def test_allow_is_quiet_and_counts():
    ops.double(ops.double(upload(torch.arange(2))))
    ((name, usage),) = torch.ocl.fallbacks().items()
    assert (name, usage.calls) == ("fallback_tests.double.default", 2) and usage.seconds > 0
    torch.ocl.reset_fallbacks()
    assert torch.ocl.fallbacks() == {}


def test_error_names_the_operator():
    config.fallback = "error"
    with pytest.raises(NotImplementedError, match=r"fallback_tests\.double.*CLGEN_FALLBACK=error"):
        ops.double(upload(torch.arange(2)))


def test_mixed_devices():
    tensor = upload(torch.tensor([1.0, 2.0]))
    for call in (
        lambda: run_on_cpu(aten.add.Tensor, tensor, torch.ones(2)),
        lambda: run_on_cpu(aten.cat.default, [torch.ones(2), tensor]),
        lambda: run_on_cpu(aten.dot.out, tensor, tensor, out=torch.empty(())),
        lambda: run_on_cpu(aten.index.Tensor, torch.ones(2), [upload(torch.tensor([1]))]),
    ):
        with pytest.raises(RuntimeError, match=r"same device.*ocl:0 and cpu"):
            call()
    assert values(run_on_cpu(aten.add.Tensor, tensor, torch.tensor(1.0))) == [2, 3]
    assert values(run_on_cpu(aten.index.Tensor, tensor, [torch.tensor([1])])) == [2]


def test_arguments_keep_their_aliasing():
    tensor = upload(torch.arange(8, dtype=torch.uint8))
    assert values(ops.bump_then_read(tensor[1:5], tensor[3:])) == [13, 14, 5, 6, 7]
    wide = ops.bump_then_read(tensor[3:5], tensor[4:].view(torch.int32))
    assert values(wide.view(torch.uint8)) == [24, 5, 6, 7]
    with pytest.raises(RuntimeError, match="single memory location"):
        run_on_cpu(aten.add_.Tensor, tensor[1:], tensor[:-1])


def test_writing_a_view_leaves_its_gaps():
    tensor = upload(torch.arange(6).view(2, 3))
    column = tensor[:, 1]
    assert run_on_cpu(aten.neg_.default, column) is column
    assert values(tensor) == [[0, -1, 2], [3, -4, 5]]


def test_mutation_that_the_schema_hides():
    mean, variance, batch = upload(torch.zeros(1)), upload(torch.ones(1)), upload(torch.tensor([[1.0], [3.0]]))
    run_on_cpu(aten.native_batch_norm.default, batch, None, None, mean, variance, True, 0.5, 1e-5)
    assert (values(mean), values(variance)) == ([1], [1.5])


def test_out_arguments_are_resized():
    first, second = torch.empty(0, device="ocl"), torch.empty(0, dtype=torch.int64, device="ocl")
    result = run_on_cpu(aten.sort.values, upload(torch.tensor([3.0, 1.0, 2.0])), values=first, indices=second)
    assert result[0] is first and result[1] is second
    assert (values(first), values(second)) == ([1, 2, 3], [1, 2, 0])


def test_an_out_argument_that_shrinks_or_grows_within_its_storage():
    tensor = upload(torch.arange(5))
    run_on_cpu(aten.neg.out, tensor[3:], out=tensor[1:1])
    assert values(tensor) == [0, -3, -4, 3, 4]


def test_outputs_have_the_cpus_strides():
    host = torch.tensor([[4.0, 2.0], [2.0, 5.0]])
    actual, expected = (
        call(aten.linalg_cholesky_ex.default, x)[0]
        for call, x in ((run_on_cpu, upload(host)), (lambda f, x: f(x), host))
    )
    assert not expected.is_contiguous()
    torch.testing.assert_close(transfers.to_host(actual), expected, check_stride=True)


def test_numbers_in_place_of_tensors():
    tensor = upload(torch.arange(4, dtype=torch.int8))
    assert values(run_on_cpu(aten.remainder.Tensor_out, tensor, 2, out=tensor)) == [0, 1, 0, 1]


def test_lazy_conjugates():
    assert values(run_on_cpu(aten.mul_.Scalar, upload(torch.tensor([1 + 2j])).conj(), 1j)) == [2 + 1j]


def test_device_argument():
    assert values(run_on_cpu(aten.tril_indices.default, 2, 1, device=torch.device("ocl"))) == [[0, 1], [0, 0]]
    assert run_on_cpu(aten._to_copy.default, upload(torch.ones(1)), device=torch.device("cpu")).is_cpu


def test_cpu_autocast_does_not_apply():
    tensor = upload(torch.ones(2, 2))
    with torch.autocast("cpu"):
        assert run_on_cpu(aten.mm.default, tensor, tensor).dtype is torch.float32


def test_what_the_cpu_cannot_do_either():
    tensor = upload(torch.ones(2, 4))
    with pytest.raises(NotImplementedError, match="the CPU cannot run it"):
        run_on_cpu(aten._thnn_fused_lstm_cell.default, tensor, tensor, tensor)
    with pytest.raises(NotImplementedError, match="no quantized"):
        run_on_cpu(aten.quantize_per_tensor.default, tensor, 1.0, 0, torch.qint8)
