"""diffusers' ways to save memory: weights that are kept in float8, and models that wait on the CPU."""

import copy

import pytest
import torch

import torch_bridge  # noqa: F401
from tests.bridge.device_helpers import run_program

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


@torch.no_grad()
def test_a_pipeline_that_is_offloaded_runs_on_the_device(tmp_path):
    pytest.importorskip("accelerate")
    torch.manual_seed(0)
    blocks = {"down_block_types": ["DownBlock2D"], "up_block_types": ["UpBlock2D"], "block_out_channels": [8]}
    model = diffusers.UNet2DModel(8, layers_per_block=1, norm_num_groups=2, **blocks)
    diffusers.DDIMPipeline(model, diffusers.DDIMScheduler()).save_pretrained(tmp_path)
    seen = set()

    def draw(pipeline):
        pipeline.unet.conv_in.register_forward_hook(lambda layer, given, result: seen.add(result.device.type))
        return pipeline(generator=torch.Generator().manual_seed(0), num_inference_steps=2, output_type="np").images

    (offloaded := diffusers.DDIMPipeline.from_pretrained(tmp_path)).enable_model_cpu_offload()
    results = draw(offloaded), draw(diffusers.DDIMPipeline.from_pretrained(tmp_path, device_map="ocl"))
    assert seen == {"ocl"}
    expected = draw(diffusers.DDIMPipeline.from_pretrained(tmp_path))
    torch.testing.assert_close(results, (expected, expected), rtol=0, atol=1e-3)


def test_position_tables_on_a_device_without_float64():
    run_program("""
        from tests.portability import modest
        modest.impose(["float64"])
        import torch, torch_bridge
        from diffusers.models.embeddings import get_2d_sincos_pos_embed
        actual, expected = (
            get_2d_sincos_pos_embed(32, 8, device=torch.device(it), output_type="pt") for it in ("ocl", "cpu")
        )
        assert actual.device.type == "ocl"
        torch.testing.assert_close(actual.cpu(), expected.float())
    """)
