"""Whole models without gradients."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from cases import large_models
from cases.contract import Case, Run, Setup
from cases.quantised_layers import Int4Linear

# Each once. The first pass spans the whole range, and the other two fill its gaps.
_BERT_LENGTHS = [length for first in (37, 38, 39) for length in range(first, 512, 3)]


def _inference(function: Callable[[], Tensor], setup: Setup, repeats: int = 1) -> Run:
    def call() -> Tensor:
        with torch.no_grad(), setup.autocast():
            return function()

    return Run(call, call, repeats)


def _decoding(model: torch.nn.Module, prompt: Tensor, setup: Setup, *, capacity: int, tokens: int, repeats: int) -> Run:
    """A call adds `tokens` to a static cache, one at a time. Each round starts again from the prompt."""
    import transformers

    cache = transformers.StaticCache(config=model.config, max_cache_len=capacity)
    prompt, forward = prompt.to(setup.device), setup.compiled(model, cuda_graphs=True)
    token, position = (torch.zeros(1, 1, dtype=torch.int64, device=setup.device) for _ in range(2))

    def start() -> None:
        with torch.no_grad(), setup.autocast():
            model(prompt, past_key_values=cache)
        token.copy_(prompt[:, -1:])
        position.fill_(prompt.shape[1])

    def rewind() -> None:
        cache.reset()
        start()

    def decode_one() -> Tensor:
        with torch.no_grad(), setup.autocast():
            scores = forward(token, position_ids=position, past_key_values=cache).logits
        token.copy_(scores.argmax(-1))
        position.add_(1)
        return scores

    def decode() -> None:
        for _ in range(tokens):
            decode_one()

    start()
    return Run(decode_one, decode, repeats, rewind)


def _resnet50(setup: Setup) -> Run:
    import torchvision

    model = setup.compiled(torchvision.models.resnet50().eval().to(setup.device))
    image = torch.randn(1, 3, 224, 224).to(setup.device)
    return _inference(lambda: model(image), setup, repeats=20)


def _gpt2_decoding(setup: Setup) -> Run:
    import transformers

    model = transformers.GPT2LMHeadModel(transformers.GPT2Config()).eval().to(setup.device)
    return _decoding(model, torch.randint(50257, (1, 16)), setup, capacity=512, tokens=1, repeats=10)


def _decode(build: Callable[[str], torch.nn.Module], setup: Setup, in_4_bits: bool = False) -> Run:
    model = build(setup.device)
    for name, layer in list(model.named_modules()) if in_4_bits else ():
        if isinstance(layer, torch.nn.Linear):
            model.set_submodule(name, Int4Linear(layer))
    return _decoding(model, torch.randint(1000, (1, 16)), setup, capacity=2048, tokens=32, repeats=1)


def _llama_generate(setup: Setup) -> Run:
    model, prompt = large_models.llama(setup.device), torch.randint(1000, (1, 64)).to(setup.device)

    def generate() -> Tensor:
        """Only the first scores can be compared: after a near tie, two devices go on with different texts."""
        output = model.generate(
            prompt,
            min_new_tokens=32,
            max_new_tokens=32,
            do_sample=False,
            pad_token_id=0,
            output_logits=True,
            return_dict_in_generate=True,
        )
        return output.logits[0]

    return Run(generate, generate)


def _llama_prefill(setup: Setup) -> Run:
    model = setup.compiled(large_models.llama(setup.device))
    prompt = torch.randint(1000, (1, 4096)).to(setup.device)
    return _inference(lambda: model(prompt, use_cache=False, logits_to_keep=1).logits, setup)


def _diffusion_unet(setup: Setup) -> Run:
    model = setup.compiled(large_models.diffusion_unet(setup.device))
    latents, text = (torch.randn(shape).half().to(setup.device) for shape in [(2, 4, 64, 64), (2, 77, 768)])
    return _inference(lambda: model(latents, timestep=500, encoder_hidden_states=text).sample, setup)


def _diffusion_decoder(setup: Setup) -> Run:
    decode = setup.compiled(large_models.diffusion_autoencoder(setup.device).decode)
    latents = torch.randn(1, 4, 64, 64).half().to(setup.device)
    return _inference(lambda: decode(latents).sample, setup)


def _whisper_encoder(setup: Setup) -> Run:
    """The sizes of Whisper small, on eight clips of 30 seconds."""
    from transformers.models.whisper.modeling_whisper import WhisperConfig, WhisperEncoder

    config = WhisperConfig(d_model=768, encoder_layers=12, encoder_attention_heads=12, encoder_ffn_dim=3072)
    model = setup.compiled(WhisperEncoder(config).eval().half().to(setup.device))
    spectrograms = torch.randn(8, 80, 3000).half().to(setup.device)
    return _inference(lambda: model(spectrograms).last_hidden_state, setup)


def _bert_new_lengths(setup: Setup) -> Run:
    """Padded batches, no two of one length, so that what a device spends on a new shape is part of every call."""
    import transformers

    model = setup.compiled(transformers.BertModel(transformers.BertConfig()).eval().to(setup.device))
    tokens = torch.randint(1000, (16, 512)).to(setup.device)
    mask = torch.ones(16, 512, dtype=torch.int64).triu().to(setup.device)
    lengths = iter(_BERT_LENGTHS)

    def encode() -> Tensor:
        if (length := next(lengths, None)) is None:
            raise ValueError(f"all {len(_BERT_LENGTHS)} lengths have been seen; ask for fewer turns or rounds")
        return model(tokens[:, :length], attention_mask=mask[:, :length]).last_hidden_state

    return _inference(encode, setup)


INFERENCE = {
    "resnet50_inference": Case(_resnet50),
    "gpt2_decoding": Case(_gpt2_decoding),
    "llama_generate": Case(_llama_generate, torch.bfloat16, compiles=False),
    "llama_decode": Case(partial(_decode, large_models.llama), torch.bfloat16),
    "llama_decode_int4": Case(partial(_decode, large_models.llama, in_4_bits=True), torch.bfloat16),
    "qwen3_decode": Case(partial(_decode, large_models.qwen3), torch.bfloat16),
    "llama_prefill": Case(_llama_prefill, torch.bfloat16),
    "diffusion_unet": Case(_diffusion_unet, torch.float16),
    "diffusion_decoder": Case(_diffusion_decoder, torch.float16),
    "whisper_encoder": Case(_whisper_encoder, torch.float16),
    "bert_new_lengths": Case(_bert_new_lengths, torch.float32),
}
