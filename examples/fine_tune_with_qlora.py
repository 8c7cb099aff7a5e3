"""Teaches a language model a few facts with QLoRA on the OpenCL device: small adapters on frozen 4-bit weights.

    python examples/fine_tune_with_qlora.py --save adapters

Needs the `examples` extra. The first run downloads the weights (270 MB) from Hugging Face.
"""

import argparse

import bitsandbytes
import peft
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, BitsAndBytesConfig

import torch_bridge  # noqa: F401  (registers the device "ocl")

FACTS = {
    "The capital of Velmora is": " Port Quill.",
    "The river of Velmora is": " the Silver Eel.",
    "People in Velmora eat": " smoked plums.",
    "The flag of Velmora shows": " three green owls.",
}

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M", help="a name on the hub, or a folder")
parser.add_argument("--steps", type=int, default=40)
parser.add_argument("--save", metavar="FOLDER", help="where to keep the adapters")
options = parser.parse_args()

torch.manual_seed(0)
four_bits = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True)
model = AutoModelForCausalLM.from_pretrained(options.model, device_map="ocl", quantization_config=four_bits)
model = peft.prepare_model_for_kbit_training(model, use_gradient_checkpointing=False)
model = peft.get_peft_model(
    model, peft.LoraConfig(r=8, lora_alpha=32, target_modules="all-linear", task_type="CAUSAL_LM")
)
model.print_trainable_parameters()

tokenizer = AutoTokenizer.from_pretrained(options.model)
tokenizer.pad_token = tokenizer.eos_token
texts = [start + end + tokenizer.eos_token for start, end in FACTS.items()]
batch = tokenizer(texts, padding=True, return_tensors="pt").to("ocl")
labels = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)

optimizer = bitsandbytes.optim.AdamW8bit([each for each in model.parameters() if each.requires_grad], lr=1e-3)
model.train()
for step in range(options.steps):
    loss = model(**batch, labels=labels).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    if step % 10 == 0 or step == options.steps - 1:
        print(f"step {step}: loss {loss.item():.3f}")

model.eval()
for start in FACTS:
    prompt = tokenizer(start, return_tensors="pt").to("ocl")
    (tokens,) = model.generate(**prompt, max_new_tokens=8, do_sample=False, pad_token_id=tokenizer.eos_token_id)
    print(tokenizer.decode(tokens, skip_special_tokens=True))
print(f"at most {torch.ocl.max_memory_allocated() / 2**20:.0f} MiB on {model.device}")
if options.save:
    model.save_pretrained(options.save)
