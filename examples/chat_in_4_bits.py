"""Chats with a small instruction model whose weights are in 4 bits, on the OpenCL device.

    python examples/chat_in_4_bits.py
    echo "Why is the sky blue?" | python examples/chat_in_4_bits.py --model google/flan-t5-base

Needs the `examples` extra. The first run downloads the weights (720 MB) from Hugging Face, and the first answer waits
for its kernels to be built. An empty line ends the chat.
"""

import argparse
import sys
import time

import torch
import transformers

import torch_bridge  # noqa: F401  (registers the device "ocl")


class TimedStreamer(transformers.TextStreamer):
    """Prints tokens as they come, and notes when. It is given the prompt first."""

    def __init__(self, tokenizer):
        super().__init__(tokenizer, skip_prompt=True, skip_special_tokens=True)
        self.times = []

    def put(self, tokens):
        self.times.append(time.perf_counter())
        super().put(tokens)


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct", help="a name on the hub, or a folder")
parser.add_argument("--max-tokens", type=int, default=256, help="in each answer")
options = parser.parse_args()

has_encoder = transformers.AutoConfig.from_pretrained(options.model).is_encoder_decoder
loader = transformers.AutoModelForSeq2SeqLM if has_encoder else transformers.AutoModelForCausalLM
four_bits = transformers.BitsAndBytesConfig(
    load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=torch.bfloat16
)
model = loader.from_pretrained(options.model, device_map="ocl", dtype=torch.bfloat16, quantization_config=four_bits)
tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
print(f"{options.model} takes {torch.ocl.memory_allocated() / 2**20:.0f} MiB on {torch.ocl.get_device_name()}")

messages = []
while print("> ", end="", flush=True) or (question := sys.stdin.readline().strip()):
    messages.append({"role": "user", "content": question})
    if tokenizer.chat_template:
        prompt = tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_dict=True, return_tensors="pt"
        )
    else:  # such a model was trained on single instructions
        prompt = tokenizer(question, return_tensors="pt")
    streamer = TimedStreamer(tokenizer)
    (tokens,) = model.generate(**prompt.to("ocl"), max_new_tokens=options.max_tokens, streamer=streamer)

    start, first, *later = streamer.times
    answer = tokenizer.decode(tokens[-1 - len(later) :], skip_special_tokens=True)
    messages.append({"role": "assistant", "content": answer})
    rate = f", then {len(later)} at {len(later) / (later[-1] - first):.1f} tokens/s" if later else ""
    print(f"[{prompt['input_ids'].numel()} tokens read; the first written after {first - start:.2f} s{rate}]")
