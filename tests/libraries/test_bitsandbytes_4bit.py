"""bitsandbytes' nf4 and fp4, against its own results on the CPU."""

import pytest
import torch

from tests.bridge.compare import randn
from tests.libraries.layers import SIZE, assert_matches, check_one_row, dense_layer
from torch_bridge.device import state

bnb = pytest.importorskip("bitsandbytes")
pytestmark = pytest.mark.sweep
functional, operators = bnb.functional, torch.ops.bitsandbytes


@pytest.fixture(autouse=True)
def without_inductor(monkeypatch):
    """For odd shapes the CPU's reference would wait for a C++ compiler."""
    kernels = bnb.backends.default.ops
    monkeypatch.setattr(kernels, "_dequantize_4bit_compute", kernels._dequantize_4bit_compute.__wrapped__)


def layers(inputs, outputs, dtype=torch.bfloat16, **options):
    """Quantised on the CPU, and the same on the device."""
    for device in ("ocl", "cpu"):
        layer = bnb.nn.Linear4bit(inputs, outputs, compute_dtype=dtype, **options)
        layer.load_state_dict(dense_layer(inputs, outputs, dtype)[0].state_dict())
        yield layer.to("cpu").to(device).requires_grad_(False)


@pytest.mark.parametrize("quant_type, nested", [("nf4", False), ("nf4", True), ("fp4", False)])
def test_one_row_matches_the_cpu_in_little_memory_and_one_launch(quant_type, nested):
    ours, theirs = layers(SIZE, SIZE, quant_type=quant_type, compress_statistics=nested)
    check_one_row(ours, theirs)
    x = randn(1, SIZE, dtype=torch.bfloat16).to("ocl")
    with state.device().trace() as launches:
        ours(x)
    assert len(launches) == 1


@pytest.mark.parametrize(
    "shape, size, quant_type, dtype, storage",
    [
        ((6, 128), 64, "nf4", torch.bfloat16, torch.uint8),
        ((5, 96), 128, "fp4", torch.float16, torch.bfloat16),  # blocks straddle rows, and the last is short
        ((7, 19), 32, "nf4", torch.float32, torch.float32),  # so do bytes, and the storage is padded
        ((3, 2, 5), 4096, "fp4", torch.float32, torch.uint8),
    ],
)
def test_quantising_gives_the_cpus_bytes_and_back(shape, size, quant_type, dtype, storage):
    x = randn(*shape, dtype=dtype)
    x.view(-1)[size : 2 * size] = 0
    packed, absmax = operators.quantize_4bit(x, size, quant_type, storage)
    ours = operators.quantize_4bit(x.to("ocl"), size, quant_type, storage)
    assert (ours[0].shape, ours[0].dtype) == (packed.shape, storage)
    assert torch.equal(ours[0].cpu().view(torch.uint8), packed.view(torch.uint8)) and torch.equal(ours[1].cpu(), absmax)
    options, out = (size, quant_type, shape, dtype), torch.empty(shape, dtype=dtype, device="ocl")
    expected = operators.dequantize_4bit(packed, absmax, *options)
    torch.testing.assert_close(operators.dequantize_4bit(*ours, *options).cpu(), expected)
    operators.dequantize_4bit.out(*ours, *options, out)
    torch.testing.assert_close(out.cpu(), expected)


@pytest.mark.parametrize(
    "rows, shape, size, nested, storage",
    [
        ((2, 20), (130, 256), 64, True, torch.uint8),
        ((3,), (300, 96), 64, True, torch.float16),
        ((), (7, 19), 32, False, torch.float32),
        ((33,), (9, 35), 128, True, torch.uint8),
    ],
)
def test_products_of_any_shape(rows, shape, size, nested, storage):
    x, bias = randn(*rows, shape[1]), randn(shape[0])
    packed, found = functional.quantize_4bit(
        randn(*shape), blocksize=size, compress_statistics=nested, quant_type="nf4", quant_storage=storage
    )
    expected = bnb.matmul_4bit(x, packed, found, bias=bias)
    found.to("ocl")
    x, packed = x.to("ocl"), packed.to("ocl")
    assert_matches(bnb.matmul_4bit(x, packed, found, bias=bias.to("ocl")), expected)
    if not rows:
        assert_matches(functional.gemv_4bit(x, packed, state=found), expected - bias)
        functional.gemv_4bit(x, packed, out := torch.empty(shape[0], device="ocl"), state=found)
        assert_matches(out, expected - bias)


@pytest.mark.parametrize("is_compiled", [False, True])
def test_the_gradient_of_the_input(is_compiled):
    ours, theirs = layers(128, 64, torch.float32, quant_type="nf4")
    gradients = []
    for layer, device in ((torch.compile(ours, fullgraph=True) if is_compiled else ours, "ocl"), (theirs, "cpu")):
        x = randn(5, 128).to(device).requires_grad_()
        gradients += torch.autograd.grad(layer(x).square().sum(), x)
    assert_matches(*gradients)


def test_a_compiled_layer_takes_its_neighbours_into_its_kernel():
    (ours, theirs), x = layers(128, 64, torch.float32, quant_type="nf4"), randn(1, 128)
    compiled = torch.compile(lambda x: ours(x).relu() * 2, fullgraph=True)
    assert_matches(compiled(moved := x.to("ocl")), theirs(x).relu() * 2)
    with state.device().trace() as launches:
        compiled(moved)
    assert len(launches) == 1


def test_bad_arguments_are_named():
    x, packed, absmax = (
        torch.zeros(1, 64, device="ocl"),
        *operators.quantize_4bit(randn(4, 64).to("ocl"), 64, "nf4", torch.uint8),
    )
    for arguments, message in [
        ((x, packed[1:], (4, 64), absmax, 64, "nf4"), "take 128 bytes"),
        ((x, packed, (4, 64), absmax[1:], 64, "nf4"), "absmax must have 4 elements"),
        ((x, packed, (4, 64), absmax, 48, "nf4"), "blocksize must be one of"),
        ((x, packed, (4, 64), absmax, 64, "int4"), "'nf4' or 'fp4'"),
        ((x, packed, (8, 32), absmax, 64, "nf4"), "cannot be multiplied by a weight of 8x32"),
        ((x.int(), packed, (4, 64), absmax, 64, "nf4"), "A must be float32"),
        ((x, packed, (4, 64), absmax, 64, "nf4", x[0]), r"bias .* shape \[4\]"),
        ((x, packed, (4, 64), absmax, 64, "nf4", None, packed), "needs absmax_code"),
        ((x, packed, (4, 64), absmax.cpu(), 64, "nf4"), "same device"),
    ]:
        with pytest.raises((ValueError, RuntimeError), match=message):
            operators.gemm_4bit(*arguments)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_product_under_autocast_casts_its_input_and_its_bias(dtype):
    def result(device):
        packed, state = bnb.functional.quantize_4bit(randn(16, 64).to(device), quant_type="nf4")
        with torch.autocast(device, torch.bfloat16):
            return bnb.matmul_4bit(randn(2, 64, dtype=dtype).to(device), packed, state, bias=randn(16).to(device))

    assert_matches(result("ocl"), result("cpu"))
