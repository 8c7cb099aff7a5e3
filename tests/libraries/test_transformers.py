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


@pytest.mark.parametrize("device_map", ["auto", 0, {"": "ocl:0"}], ids=str)
def test_every_form_of_a_device_map(model, device_map, tmp_path):
    pytest.importorskip("accelerate")
    model.save_pretrained(tmp_path)
    loaded = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, device_map=device_map)
    assert loaded.device.type == "ocl" and generate(loaded) == generate(model)


@pytest.mark.parametrize("cache", ["offloaded", "offloaded_static"])
def test_an_offloaded_cache(model, cache):
    model.config.num_hidden_layers = 3
    model = type(model)(model.config).eval()
    expected = generate(model)
    assert generate(model.to("ocl"), cache_implementation=cache, disable_compile=True) == expected


@pytest.fixture
def encoder(tmp_path):
    """The folder of a tiny BERT."""
    torch.manual_seed(0)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "small", "card", "runs", "it"]
    transformers.BertTokenizer(vocab={word: at for at, word in enumerate(words)}).save_pretrained(tmp_path)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2, "num_hidden_layers": 1}
    config = transformers.BertConfig(vocab_size=len(words), initializer_range=0.5, **sizes)
    transformers.BertForSequenceClassification(config).save_pretrained(tmp_path)
    return str(tmp_path)


TEXTS = ["a small card", "it runs"]


@pytest.mark.parametrize("options", [{}, {"device": 0}, {"device": "ocl"}, {"device_map": "auto"}], ids=str)
def test_a_pipeline_chooses_the_device(encoder, options):
    pytest.importorskip("accelerate")
    ours, theirs = (transformers.pipeline("text-classification", encoder, **it) for it in (options, {"device": -1}))
    assert (ours.model.device.type, ours.device.type, theirs.model.device.type) == ("ocl", "ocl", "cpu")
    assert [each["score"] for each in ours(TEXTS)] == pytest.approx([each["score"] for each in theirs(TEXTS)], 1e-4)


def test_a_sentence_transformer_chooses_the_device(encoder):
    kind = pytest.importorskip("sentence_transformers").SentenceTransformer
    ours, theirs = kind(encoder), kind(encoder, device="cpu")
    assert (ours.device.type, theirs.device.type) == ("ocl", "cpu")
    torch.testing.assert_close(ours.encode(TEXTS), theirs.encode(TEXTS), rtol=1e-4, atol=1e-4)


def test_the_hubs_kernels_can_be_dropped_on_the_device(model):
    """Trainer does so before it trains a model that was loaded on the CPU."""
    expected = model(PROMPT).logits
    model.to("ocl").reset_kernels()
    assert not model.use_kernels
    torch.testing.assert_close(model(PROMPT.to("ocl")).logits.cpu(), expected, rtol=1e-3, atol=1e-3)
