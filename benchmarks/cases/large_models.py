"""Models with so many weights that drawing them all would take longer than timing them."""

from collections.abc import Callable

import torch
from torch.nn import Module

_BLOCK = 2**22 + 1  # odd, so that the rows of a matrix do not repeat when the block does
_STAGGER = 4099  # between the starts of two weights, so that no two layers are alike


def with_tiled_weights(build: Callable[[], Module], dtype: torch.dtype, device: str) -> Module:
    """Each matrix is cut from repeats of one random block. Scales are 1 and biases 0; buffers stay on `meta`."""
    with torch.device("meta"):
        model = build()
    weights = dict(model.named_parameters())
    needed = max(weight.numel() for weight in weights.values()) + _STAGGER * len(weights)
    tiles = torch.empty(_BLOCK).normal_(std=0.02).to(dtype).repeat(needed // _BLOCK + 1)
    state = {}
    for index, (name, weight) in enumerate(weights.items()):
        if weight.ndim > 1:
            values = tiles.narrow(0, _STAGGER * index, weight.numel()).view(weight.shape)
        else:
            values = torch.full(weight.shape, 0 if name.endswith("bias") else 1, dtype=dtype)
        state[name] = values.to(device, copy=True)
    model.load_state_dict(state, assign=True)
    return model.eval()


def _language_model(kind: type[Module], config: object, device: str) -> Module:
    model = with_tiled_weights(lambda: kind(config), torch.bfloat16, device)
    model.model.rotary_emb = type(model.model.rotary_emb)(config).to(device)  # it has the only buffers
    return model


def llama(device: str) -> Module:
    """The sizes of Llama 3.2 1B, in bfloat16."""
    import transformers

    config = transformers.LlamaConfig(
        vocab_size=128256,
        hidden_size=2048,
        intermediate_size=8192,
        num_hidden_layers=16,
        num_attention_heads=32,
        num_key_value_heads=8,
        max_position_embeddings=8192,
    )
    return _language_model(transformers.LlamaForCausalLM, config, device)


def qwen3(device: str) -> Module:
    """The sizes of Qwen3 0.6B, in bfloat16. It norms each head of its queries and keys."""
    import transformers

    config = transformers.Qwen3Config(
        hidden_size=1024, intermediate_size=3072, num_hidden_layers=28, num_attention_heads=16, num_key_value_heads=8
    )
    return _language_model(transformers.Qwen3ForCausalLM, config, device)


def diffusion_unet(device: str) -> Module:
    """The sizes of Stable Diffusion 1, in float16."""
    import diffusers

    return with_tiled_weights(lambda: diffusers.UNet2DConditionModel(cross_attention_dim=768), torch.float16, device)


def diffusion_autoencoder(device: str) -> Module:
    """The sizes of Stable Diffusion 1, in float16."""
    import diffusers

    def build() -> Module:
        return diffusers.AutoencoderKL(
            down_block_types=("DownEncoderBlock2D",) * 4,
            up_block_types=("UpDecoderBlock2D",) * 4,
            block_out_channels=(128, 256, 512, 512),
            layers_per_block=2,
        )

    return with_tiled_weights(build, torch.float16, device)
