import pytest
import torch

from clgen.config import config
from clgen.errors import NoDeviceError
from clgen.runtime import list_devices
from tests.bridge.device_helpers import run_program
from torch_bridge.compat import library
from torch_bridge.compat import version as compatibility


def test_devices_are_the_rows_of_the_listing():
    assert torch.ocl.is_available()
    assert [torch.ocl.get_device_name(index) for index in range(torch.ocl.device_count())] == [
        info.name for info in list_devices()
    ]
    properties, info = torch.ocl.get_device_properties("ocl:0"), list_devices()[0]
    assert vars(properties) == vars(info)
    assert (properties.total_memory, properties.multi_processor_count) == (info.global_memory, info.compute_units)


def test_bare_name_is_the_current_device():
    assert torch.empty(2, device="ocl").device == torch.device("ocl", torch.ocl.current_device())
    assert torch.ocl.is_initialized()


@pytest.mark.parametrize(
    "use",
    [
        lambda: torch.empty(1, device="ocl:99"),
        lambda: torch.ones(1).to("ocl:99"),
        lambda: torch.UntypedStorage(4, device="ocl:99"),
        lambda: torch.ocl.set_device(99),
        lambda: torch.ocl.synchronize(99),
        lambda: torch.ocl.memory_allocated("ocl:99"),
    ],
)
def test_bad_index_lists_the_devices(use):
    with pytest.raises(NoDeviceError, match=r"no OpenCL device 99\. The devices are"):
        use()
    assert torch.ocl.current_device() == 0


def test_another_kind_of_device_is_refused():
    with pytest.raises(ValueError, match="Expected an ocl device"):
        torch.ocl.set_device("cpu")


def test_seeds_and_random_state():
    torch.manual_seed(1)
    first = torch.ocl.get_rng_state()
    with torch.random.fork_rng(range(torch.ocl.device_count()), device_type="ocl"):
        torch.manual_seed(2)
        assert not torch.equal(torch.ocl.get_rng_state(), first)
    assert torch.equal(torch.ocl.get_rng_state(), first)
    states = torch.ocl.get_rng_state_all()
    torch.ocl.seed()
    assert torch.ocl.initial_seed() != 1 and len(states) == torch.ocl.device_count()
    torch.ocl.set_rng_state_all(states)
    assert torch.ocl.initial_seed() == 1
    if hasattr(torch.accelerator, "random"):
        assert torch.equal(torch.accelerator.random.get_rng_state(), first)


def test_an_operator_has_one_kernel():
    assert {"add.Tensor", "empty.memory_format"} <= library.implemented()
    with pytest.raises(RuntimeError, match="aten::resize_ already has a kernel"):
        library.register(torch.ops.aten.resize_.default, print)


def test_old_torch_is_refused(monkeypatch):
    monkeypatch.setattr(torch, "__version__", "2.9.1+cpu")
    with pytest.raises(ImportError, match=r"torch 2\.9\.1.*pip install"):
        compatibility.check_torch()


def test_new_torch_warns_and_a_taken_slot_is_refused(monkeypatch):
    monkeypatch.setattr(torch, "__version__", "3.0.0a0+git12")
    with pytest.warns(RuntimeWarning, match="newer"), pytest.raises(ImportError, match="'ocl' has taken it"):
        compatibility.check_torch()


def test_a_guest_changes_nothing_until_it_is_imported_and_opens_nothing_then(tmp_path):
    """Also: a file from the device opens without the package, and an import after a backward pass is not too late."""
    whole = torch.arange(6.0).to("ocl")
    torch.save({"whole": whole, "part": torch.nn.Parameter(whole[2:])}, tmp_path / "saved.pt")
    program = """
        import os, sys, torch
        from safetensors.torch import load_file, save_file

        def on_the_cpu():
            torch.manual_seed(0)
            x = torch.randn(3, 3, requires_grad=True)
            (x @ x).relu().sum().backward()
            return x.grad.tolist(), x.device, torch.get_rng_state().tolist(), torch.Generator().device

        before = on_the_cpu()
        saved = torch.load(os.environ["SAVED"], map_location="cpu")
        assert saved["part"].tolist() == [2, 3, 4, 5] and saved["part"].data_ptr() == saved["whole"][2:].data_ptr()
        assert not hasattr(torch, "ocl") and not {"torch_bridge", "clgen", "pyopencl"} & set(sys.modules)

        from tests.bridge.device_helpers import upload, values
        from clgen.runtime.driver import forking
        torch.manual_seed(0), torch.ocl.synchronize(), torch.ocl.empty_cache(), torch.accelerator.synchronize()
        assert torch.ocl.memory_allocated() == 0 and torch.ocl.current_stream().query() and torch.Event().query()
        assert on_the_cpu() == before
        assert not torch.ocl.is_initialized() and not forking._driver_started

        x = upload(torch.zeros(2)).requires_grad_()
        x.view(1, 2).backward(upload(torch.tensor([[3.0, 4.0]])))
        assert values(x.grad) == [3, 4]
        save_file({"x": x.grad}, os.environ["SAVED"] + ".safetensors")
        assert values(load_file(os.environ["SAVED"] + ".safetensors", device="ocl")["x"]) == [3, 4]
    """
    run_program(program, SAVED=str(tmp_path / "saved.pt"))


def test_the_engines_failure_on_another_accelerator_is_explained():
    def fail(gradient):
        raise RuntimeError(message)

    x = torch.ones((), requires_grad=True)
    x.register_hook(fail)
    message = (
        'opt_ready_stream && opt_parent_stream INTERNAL ASSERT FAILED at "/pytorch/torch/csrc/autograd/engine.cpp"'
    )
    with pytest.raises(RuntimeError, match=r"one accelerator.*Import torch_bridge only when"):
        x.backward()
    message = "any other failure"
    with pytest.raises(RuntimeError, match=message):
        x.backward()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_cuda_runs_forward_and_explains_backward():
    y = (torch.ones(2, device="cuda", requires_grad=True) * 3).sum()
    assert y.item() == 6
    with pytest.raises(RuntimeError, match="one accelerator"):
        y.backward()


def test_further_names_of_torch_cuda():
    torch.ocl.init()
    with torch.ocl.device_of(torch.empty(1)), torch.ocl.device_of(torch.empty(1, device="ocl")):
        assert torch.ocl.current_device() == 0
    assert torch.get_device_module() is torch.ocl and torch.accelerator.device_count() == torch.ocl.device_count()
    supported = torch.accelerator.get_device_capability()["supported_dtypes"]
    assert torch.bfloat16 in supported and (torch.float64 in supported) == list_devices()[0].has_float64
    own = {"FallbackWarning", "autotune", "custom_op", "enable_profiling", "fallbacks", "get_amp_supported_dtype"}
    own |= {"emulate_cuda", "profile", "record_workload", "reset_fallbacks"}
    assert {name for name in torch.ocl.__all__ if not hasattr(torch.cuda, name)} <= own


def test_second_device_trains_and_is_the_only_one():
    if len(list_devices()) > 1:
        first, second, *_ = config.visible_devices or (0, 1)
        variables = {"CLGEN_VISIBLE_DEVICES": f"{second},{first}"}  # the device under test becomes ocl:1
    elif list_devices()[0].platform == "Portable Computing Language":
        variables = {"POCL_DEVICES": "pthread basic", "CLGEN_VISIBLE_DEVICES": "all"}
    else:
        pytest.skip("needs two devices, or PoCL, which can offer two")
    program = """
        import copy, io, pytest, torch, torch_bridge
        from torch_bridge.device import state
        second = torch.device("ocl:1")
        with torch.ocl.device(1):
            assert torch.accelerator.current_device_index() == 1
        assert torch.ocl.current_device() == 0

        x = torch.tensor([1.0, 2.0], device="ocl:1", requires_grad=True)
        assert state.device().info.index == torch.ocl.current_device() == 1
        (x * x + x).sum().backward()
        assert x.grad.device == second and x.grad.tolist() == [3, 5]

        def trained(device):
            torch.manual_seed(0)
            weight = torch.randn(2).to(device).requires_grad_()
            optimizer = torch.optim.SGD([weight], lr=0.25, foreach=False)
            for _ in range(3):
                optimizer.zero_grad()
                (weight * weight + weight).sum().backward()
                optimizer.step()
            return weight.detach().cpu()

        torch.testing.assert_close(trained("ocl:1"), trained("cpu"))
        with torch.Stream() as stream:
            assert stream.device == stream.record_event().device == torch.accelerator.current_stream().device == second

        host = torch.ones(2, requires_grad=True)
        host.to("ocl").backward(x.detach())
        assert host.grad.tolist() == [1, 2] and x.to("ocl") is x
        torch.save(x, file := io.BytesIO())
        loaded = [torch.load(io.BytesIO(file.getvalue()), map_location=place) for place in (None, "ocl")]
        made = [torch.empty(1, device="ocl"), torch.tensor([1], device="ocl"), host.ocl(), copy.deepcopy(x)]
        with torch.inference_mode():
            made.append(torch.ones(1).to(device="ocl"))
        assert {tensor.device for tensor in loaded + made} == {second}

        for use in (lambda: torch.empty(1, device="ocl:0"), lambda: x.to("ocl:0"), lambda: torch.ocl.set_device(0)):
            with pytest.raises(RuntimeError, match="already uses ocl:1.*a process for each"):
                use()
    """
    run_program(program, **variables)
