"""diffusers' layer-wise casting keeps weights in float8, and widens each layer's only while it runs."""

import copy

import pytest
import torch

import torch_bridge  # noqa: F401

diffusers = pytest.importorskip("diffusers")
pytestmark = pytest.mark.sweep


@pytest.mark.parametrize("storage", [torch.float8_e4m3fn, torch.float8_e5m2], ids=str)
@torch.no_grad()
def test_layerwise_casting(storage):
    torch.manual_seed(0)
    sizes = {"num_attention_heads": 2, "attention_head_dim": 8, "num_layers": 1, "sample_size": 8}
    reference = diffusers.DiTTransformer2DModel(**sizes, num_embeds_ada_norm=10).eval()
    model = copy.deepcopy(reference).to("ocl")
    for each in (reference, model):
        each.enable_layerwise_casting(storage_dtype=storage, compute_dtype=torch.float32)

    inputs = torch.randn(2, 4, 8, 8), torch.tensor([3, 700]), torch.tensor([1, 9])
    actual = model(*(each.to("ocl") for each in inputs)).sample
    torch.testing.assert_close(actual.cpu(), reference(*inputs).sample, rtol=1e-4, atol=1e-4)
    assert storage in {weight.dtype for weight in model.parameters()}
    torch.testing.assert_close(model.state_dict(), reference.state_dict(), rtol=0, atol=0, check_device=False)
