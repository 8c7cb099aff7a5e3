"""The examples, run as a user runs them. conftest.py makes any fall-back an error."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.sweep


def output_of(name, *arguments, typed=None):
    script = Path(__file__).parents[1] / "examples" / name
    finished = subprocess.run(
        [sys.executable, script, *arguments], input=typed, capture_output=True, text=True, timeout=900
    )
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


def test_the_photograph_gets_the_cpus_top_five():
    pytest.importorskip("transformers")
    rows = re.findall(r"([\d.]+)% (.+?) *\| +([\d.]+)% (.+)", output_of("classify_photograph.py"))
    assert len(rows) == 5
    for percent, name, cpu_percent, cpu_name in rows:
        assert name == cpu_name
        assert float(percent) == pytest.approx(float(cpu_percent), rel=1e-3, abs=1.1e-4)  # abs: the last digit


def test_the_digits_are_learnt():
    (accuracy,) = re.findall(r"held-out images: ([\d.]+)%", output_of("train_digits.py"))
    assert float(accuracy) >= 97


def test_trainer_fine_tunes_saves_and_resumes():
    pytest.importorskip("transformers")
    pytest.importorskip("accelerate")
    output = output_of("fine_tune_with_trainer.py")
    (accuracy,) = re.findall(r"held-out reviews: (\d+)%", output)
    assert int(accuracy) >= 90
    assert "trained on ocl:0" in output and "the resumed run has the same weights: True" in output


def test_text_is_generated():
    pytest.importorskip("transformers")
    greedy, sampled = re.findall(r"^\w+: .One two three(.+)", output_of("generate_text.py", "One two three"), re.M)
    assert greedy != sampled and min(len(greedy), len(sampled)) > 30


def test_diffusion_draws_the_digits_that_it_is_asked_for(tmp_path):
    pytest.importorskip("diffusers")
    (share,) = re.findall(r"asked for: (\d+)%", output_of("diffuse_digits.py", tmp_path / "digits.png"))
    assert int(share) >= 80
    assert (tmp_path / "digits.png").read_bytes().startswith(b"\x89PNG")


def test_an_instruction_model_answers_in_4_bits():
    pytest.importorskip("transformers")
    pytest.importorskip("bitsandbytes")
    typed = "Translate to German: The house is small.\n"
    output = output_of("chat_in_4_bits.py", "--model", "google/flan-t5-small", typed=typed)
    (rate,) = re.findall(r"> Das Haus ist klein.*\n\[.* at ([\d.]+) tokens/s\]", output)
    assert float(rate) > 0


def test_the_chat_keeps_its_history_in_the_models_template(tmp_path):
    transformers = pytest.importorskip("transformers")
    pytest.importorskip("bitsandbytes")
    tokenizer = transformers.AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    tokenizer.chat_template = "{% for each in messages %}{{ each.role }}:{{ each.content }}\n{% endfor %}assistant:"
    tokenizer.save_pretrained(tmp_path)
    transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2", use_kernels=False).save_pretrained(
        tmp_path
    )
    output = output_of("chat_in_4_bits.py", "--model", tmp_path, "--max-tokens", "4", typed="Hello\nGo on\n")
    (answer, first), (_, second) = re.findall(r"^> (.*?)\n\[(\d+) tokens read", output, re.M | re.S)
    history = "user:Hello\nassistant:", f"user:Hello\nassistant:{answer}\nuser:Go on\nassistant:"
    assert answer and [int(first), int(second)] == [len(tokenizer.encode(text)) for text in history]


def test_qlora_learns_the_facts_and_saves_its_adapters(tmp_path):
    for library in ("transformers", "bitsandbytes", "peft"):
        pytest.importorskip(library)
    output = output_of("fine_tune_with_qlora.py", "--model", "distilbert/distilgpt2", "--save", tmp_path)
    first, *_, last = map(float, re.findall(r"loss ([\d.]+)", output))
    assert last < first / 10 and "on ocl:0" in output
    assert "The capital of Velmora is Port Quill." in output and "People in Velmora eat smoked plums." in output
    assert (tmp_path / "adapter_model.safetensors").exists()
