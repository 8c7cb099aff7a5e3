"""torchao's weight-only forms. Those in one operator are tested eagerly, and the others compiled."""

import copy

import pytest
import torch

from tests.bridge.compare import randn
from tests.libraries.layers import SIZE, assert_matches, check_one_row, dense_layer

ao = pytest.importorskip("torchao.quantization")
pytestmark = pytest.mark.sweep

IN_TORCH = {
    "int8": lambda: ao.Int8WeightOnlyConfig(),
    "int8 in groups": lambda: ao.Int8WeightOnlyConfig(granularity=ao.PerGroup(64)),
    "intx": lambda: ao.IntxWeightOnlyConfig(torch.int4, ao.PerGroup(32)),
    "float8": lambda: ao.Float8WeightOnlyConfig(),
}


@pytest.fixture(autouse=True)
def unchanged_settings():
    """torchao turns on TF32 for the whole process."""
    torch.compiler.reset()
    precision = torch.get_float32_matmul_precision()
    yield
    torch.set_float32_matmul_precision(precision)


def quantized(layer, config, device):
    layer = copy.deepcopy(layer).to(device)
    ao.quantize_(layer, config)
    assert type(layer[0].weight).__module__.startswith("torchao")
    return layer


@pytest.mark.parametrize("form", IN_TORCH)
def test_quantised_here_a_layer_matches_the_cpu_eagerly(form):
    ours, theirs = (quantized(dense_layer(128, 48), IN_TORCH[form](), device) for device in ("ocl", "cpu"))
    x = randn(3, 128, dtype=torch.bfloat16)
    assert_matches(ours(x.to("ocl")), theirs(x))


@pytest.mark.parametrize("form", IN_TORCH)
def test_one_compiled_row_matches_the_cpu_in_little_memory(form):
    theirs = quantized(dense_layer(), IN_TORCH[form](), "cpu")
    check_one_row(torch.compile(copy.deepcopy(theirs).to("ocl"), fullgraph=True), theirs)


def on_tinygemms_grid(layer, group):
    """torchao runs neither packing on the CPU, but it does round to their grid there: 15 steps across each group."""
    from torchao.quantization import utils

    weight = layer[0].weight
    scales, zeros = utils.get_groupwise_affine_qparams(weight, 4, group, weight.dtype)
    block, primitives = (1, group), ao.quant_primitives
    codes = primitives._quantize_affine_tinygemm(weight, block, scales, zeros, torch.int32, 0, 15)
    values = (codes.unflatten(1, (-1, group)) - 8) * scales.float()[..., None] + zeros.float()[..., None]
    return lambda x: torch.nn.functional.linear(x.float(), values.flatten(1), layer[0].bias.float()).to(x.dtype)


def from_plain_packing(layer):
    """Signed nibbles, the low one first."""
    weight = layer[0].weight
    pairs, scales, zeros = (each.cpu() for each in (weight.qdata, weight.scale, weight.zero_point))
    codes = torch.stack([pairs << 4 >> 4, pairs >> 4], -1).view(len(pairs), len(scales), -1)
    return (codes * scales.T.float()[..., None] + zeros.T.float()[..., None]).flatten(1)


@pytest.mark.parametrize("is_compiled", [False, True])
def test_one_row_by_tiles_of_4_bits(is_compiled):
    config = ao.Int4WeightOnlyConfig(int4_packing_format="tile_packed_to_4d")
    ours = quantized(dense := dense_layer(), config, "ocl")
    check_one_row(torch.compile(ours, fullgraph=True) if is_compiled else ours, on_tinygemms_grid(dense, 128))


def test_tiles_are_padded():
    config = ao.Int4WeightOnlyConfig(32, int4_packing_format="tile_packed_to_4d")
    dense, x = dense_layer(96, 13), randn(2, 3, 96, dtype=torch.bfloat16)
    assert_matches(quantized(dense, config, "ocl")(x.to("ocl")), on_tinygemms_grid(dense, 32)(x))


@pytest.mark.parametrize("is_compiled", [False, True])
def test_one_row_by_plain_4_bits(is_compiled):
    ours = quantized(dense := dense_layer(), ao.Int4WeightOnlyConfig(), "ocl")
    values, groups = from_plain_packing(ours), dense[0].weight.float().view(SIZE, -1, 128)
    steps = (groups.amax(2, keepdim=True) - groups.amin(2, keepdim=True)) / 15
    assert ((values.view(groups.shape) - groups).abs() / steps).max() < 0.5 + 8 * 2**-8 + 0.01  # scales in 16 bits

    def reference(x):
        return torch.nn.functional.linear(x.float(), values, dense[0].bias.float()).to(x.dtype)

    check_one_row(torch.compile(ours, fullgraph=True) if is_compiled else ours, reference)


def test_experts_in_plain_4_bits():
    weights, x = randn(2, 16, 64, dtype=torch.bfloat16).to("ocl"), randn(2, 3, 64, dtype=torch.bfloat16).to("ocl")
    each = [ao.Int4Tensor.from_hp(weight, [1, 32]) for weight in weights]
    expected = torch.stack([torch.nn.functional.linear(*pair) for pair in zip(x, each, strict=True)])
    assert torch.equal(torch.bmm(x, ao.Int4Tensor.from_hp(weights, [1, 1, 32])), expected)


def test_the_cpu_gets_torchaos_own_refusal():
    with pytest.raises(ImportError, match="mslk"):
        quantized(dense_layer(128, 8), ao.Int4WeightOnlyConfig(), "cpu")
