"""Saving, loading and resuming. test_patches.py has the storages underneath."""

import copy

import pytest
import safetensors
import safetensors.torch
import torch
from torch import nn

import torch_bridge  # noqa: F401
from clgen.errors import NoDeviceError


@pytest.mark.parametrize("device", ["ocl", "ocl:0", torch.device("ocl"), 0, "cpu"], ids=repr)
def test_safetensors(device, tmp_path):
    tensors = {"numbers": torch.arange(6).view(2, 3), "halves": torch.ones(3).bfloat16(), "none": torch.empty(0)}
    safetensors.torch.save_file({name: tensor.to("ocl") for name, tensor in tensors.items()}, path := tmp_path / "file")
    loaded = safetensors.torch.load_file(path, device=device)
    with safetensors.safe_open(path, "pt", device) as file:
        assert isinstance(file, safetensors.safe_open)
        loaded["row"], tensors["row"] = file.get_slice("numbers")[1:], tensors["numbers"][1:]
    assert {tensor.device.type for tensor in loaded.values()} == {"cpu" if device == "cpu" else "ocl"}
    torch.testing.assert_close(loaded, tensors, check_device=False, rtol=0, atol=0)
    with pytest.raises(NoDeviceError):
        safetensors.torch.load_file(path, device="ocl:99")


@pytest.mark.parametrize("options", [{}, {"mmap": True}, {"weights_only": False}, {"map_location": {"cpu": "ocl"}}])
def test_a_model_with_tied_weights_comes_back(options, tmp_path):
    model = nn.Sequential(nn.Embedding(5, 3), nn.Linear(3, 5)).to("ocl")
    model[1].weight = model[0].weight
    torch.save(model.state_dict(), tmp_path / "model.pt")
    for loaded in (torch.load(tmp_path / "model.pt", **options), copy.deepcopy(model).state_dict()):
        assert loaded["0.weight"].data_ptr() == loaded["1.weight"].data_ptr() != model[0].weight.data_ptr()
        for name, tensor in model.state_dict().items():
            assert loaded[name].device == tensor.device and torch.equal(loaded[name].cpu(), tensor.cpu())


@pytest.fixture
def deterministic():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


def test_a_resumed_run_continues_bit_for_bit(deterministic, tmp_path):
    def start(seed):
        torch.manual_seed(seed)
        model = nn.Sequential(nn.Embedding(8, 16), nn.Dropout(0.5), nn.Linear(16, 16, bias=False)).to("ocl")
        return model, torch.optim.AdamW(model.parameters(), fused=True), torch.Generator("ocl").manual_seed(seed)

    def train(model, optimizer, generator):
        for _ in range(3):
            optimizer.zero_grad()
            output = model(torch.randint(8, (32,), device="ocl", generator=generator))
            output.backward(output.detach())
            optimizer.step()
        return [parameter.tolist() for parameter in model.parameters()]

    model, optimizer, generator = start(0)
    halfway = train(model, optimizer, generator)
    states = model.state_dict(), optimizer.state_dict(), generator.get_state(), torch.ocl.get_rng_state()
    torch.save(states, tmp_path / "checkpoint.pt")
    expected = train(model, optimizer, generator)

    model, optimizer, generator = start(1)
    restorers = model.load_state_dict, optimizer.load_state_dict, generator.set_state, torch.ocl.set_rng_state
    for restore, saved in zip(restorers, torch.load(tmp_path / "checkpoint.pt", map_location="ocl"), strict=True):
        restore(saved)
    assert train(model, optimizer, generator) == expected != halfway


@pytest.mark.sweep
@pytest.mark.parametrize("device_map", ["ocl", "ocl:0", "auto"])
def test_from_pretrained(device_map, tmp_path):
    transformers = pytest.importorskip("transformers")
    pytest.importorskip("accelerate", "1.16" if device_map == "auto" else None)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    on_cpu = transformers.BertModel(transformers.BertConfig(vocab_size=50, **sizes)).eval()
    copy.deepcopy(on_cpu).to("ocl").save_pretrained(tmp_path)
    model = transformers.AutoModel.from_pretrained(tmp_path, device_map=device_map)
    assert {tensor.device.type for tensor in (*model.parameters(), *model.buffers())} == {"ocl"}
    tokens = torch.arange(12).view(2, 6)
    torch.testing.assert_close(model(tokens.to("ocl")).last_hidden_state.cpu(), on_cpu(tokens).last_hidden_state)


def test_moving_a_module_keeps_its_parameters_tied_and_in_their_optimizer():
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
    weight = model[1].weight = model[0].weight
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    reference = copy.deepcopy(model)
    reference_optimizer = torch.optim.SGD(reference.parameters(), lr=0.1)
    for device in ("cpu", "ocl", "cpu", "ocl"):  # gradients move along, and add up
        model.to(device)
        assert model[0].weight is model[1].weight is weight and weight.device.type == device
        for network, stepper, where in ((model, optimizer, device), (reference, reference_optimizer, "cpu")):
            network(torch.ones(2, 4).to(where)).sum().backward()
            stepper.step()
        torch.testing.assert_close(weight.cpu(), reference[0].weight)


def test_data_can_be_assigned_across_devices():
    tensor = torch.zeros(2)
    tensor.data = torch.arange(3.0).to("ocl")
    assert tensor.device.type == "ocl" and (tensor + tensor).tolist() == [0, 2, 4]
    tensor.data = torch.ones(1)
    assert tensor.is_cpu and tensor.tolist() == [1]
    with pytest.raises(RuntimeError, match="incompatible tensor type"):
        torch.ones(1).to("ocl").data = torch.ones(1, device="meta")
