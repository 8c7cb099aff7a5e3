"""diffusers unpacks GGUF's blocks in plain torch, which the compiler makes a product's prologue."""

import pytest
import torch

from tests.bridge.compare import randn
from tests.libraries.layers import SIZE, assert_matches, check_one_row
from torch_bridge.device import state

gguf = pytest.importorskip("gguf")
utils = pytest.importorskip("diffusers.quantizers.gguf.utils")
pytestmark = pytest.mark.sweep

SCALES = {"Q4_0": [0], "Q8_0": [0], "Q4_K": [0, 2], "Q6_K": [208]}  # where a block has its float16 numbers


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def layer_of(name, device, outputs=SIZE):
    kind, generator = gguf.GGMLQuantizationType[name], torch.Generator().manual_seed(0)
    length, nbytes = gguf.GGML_QUANT_SIZES[kind]
    blocks = torch.randint(256, (outputs * SIZE // length, nbytes), dtype=torch.uint8, generator=generator)
    for at in SCALES[name]:
        blocks[:, at : at + 2] = (randn(len(blocks), 1, seed=at) / 512).half().view(torch.uint8)
    layer = utils.GGUFLinear(SIZE, outputs, compute_dtype=torch.bfloat16)
    layer.weight = utils.GGUFParameter(blocks.view(outputs, -1).to(device), quant_type=kind)
    return layer


@pytest.mark.parametrize("name", SCALES)
def test_one_row_is_one_launch_and_matches_the_cpu_in_little_memory(name):
    compiled = torch.compile(layer_of(name, "ocl"))
    check_one_row(compiled, layer_of(name, "cpu"))
    x = randn(1, SIZE, dtype=torch.bfloat16).to("ocl")
    with torch.no_grad(), state.device().trace() as launches:
        compiled(x)
    assert [each.kernel_name for each in launches] == ["clgen_matrix_vector"]


@pytest.mark.parametrize(("name", "rows"), [("Q4_K", 20), ("Q6_K", 300)])
@torch.no_grad()
def test_many_rows_match_the_cpu(name, rows):
    x = randn(rows, SIZE, dtype=torch.bfloat16)
    assert_matches(torch.compile(layer_of(name, "ocl", 48))(x.to("ocl")), layer_of(name, "cpu", 48)(x))
