"""transformers loads a model onto the device, and `generate` compiles its step as it does on CUDA."""

import copy

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import torch_bridge  # noqa: F401
from torch_bridge.compiler import backend

transformers = pytest.importorskip("transformers")
pytestmark = pytest.mark.sweep

PROMPT = torch.tensor([[5, 17, 3, 42, 9]])


@pytest.fixture
def model():
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(vocab_size=64, num_hidden_layers=1, initializer_range=0.5, **sizes)
    return transformers.LlamaForCausalLM(config).eval()


@pytest.fixture
def graphs(monkeypatch):
    """Those that reach our compiler."""
    torch.compiler.reset()
    seen, compile_graph = [], backend.compile_graph
    monkeypatch.setattr(backend, "compile_graph", lambda *given: seen.append(given[0]) or compile_graph(*given))
    return seen


class Sizes(TorchDispatchMode):
    """Notes the bytes of each result on the device."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **kwargs or {})
        if isinstance(result, torch.Tensor) and result.device.type == "ocl":
            self.seen.append(result.nbytes)
        return result


def generate(model, **options):
    prompt = PROMPT.to(model.device)
    return model.generate(prompt, max_new_tokens=8, min_new_tokens=8, do_sample=False, **options).tolist()


def test_a_static_cache_compiles_the_step_once_and_gives_the_cpus_tokens(model, graphs):
    expected = generate(model, cache_implementation="static")
    assert not hasattr(model, "_compiled_call") and len(set(expected[0][5:])) > 3
    assert generate(copy.deepcopy(model).to("ocl"), cache_implementation="static") == expected
    assert len(graphs) == 1


@pytest.mark.parametrize("options", [{}, {"cache_implementation": "static", "disable_compile": True}], ids=str)
def test_nothing_else_compiles(model, graphs, options):
    expected = generate(model)
    assert generate(model.to("ocl"), **options) == expected
    assert graphs == []


def test_loading_asks_for_no_buffer_of_the_whole_models_size(model, tmp_path):
    pytest.importorskip("accelerate")
    model.save_pretrained(tmp_path)
    with Sizes() as sizes:
        loaded = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, device_map="ocl")
        torch.empty(3, device="ocl")
    assert 0 < max(sizes.seen) <= max(each.nbytes for each in model.parameters())
    assert generate(loaded) == generate(model)


def test_a_model_in_torchaos_4_bits_compiles_too(model, graphs, tmp_path):
    """The CPU cannot run that format."""
    pytest.importorskip("accelerate")
    config = transformers.TorchAoConfig(pytest.importorskip("torchao.quantization").Int4WeightOnlyConfig(32, False))
    model.save_pretrained(tmp_path)
    loaded = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, device_map="ocl", quantization_config=config)
    assert type(loaded.model.layers[0].mlp.up_proj.weight).__name__ == "Int4Tensor"
    assert generate(loaded, cache_implementation="static") == generate(loaded)
    assert len(graphs) == 1
