"""How other libraries are met: the hook on their import, and kernels for their operators."""

import importlib
import importlib.util
import sys
from importlib.machinery import SourceFileLoader

import pytest
import torch

from tests.bridge.compare import randn
from torch_bridge.compat import library
from torch_bridge.device import state
from torch_bridge.dispatch import planned, registry
from torch_bridge.integrations.importing import when_imported
from torch_bridge.native.library import front


@pytest.fixture
def name(tmp_path, monkeypatch, request):
    """That of a package that is installed, but not imported."""
    name = f"package_of_{request.node.originalname}"
    (tmp_path / name).mkdir()
    (tmp_path / name / "__init__.py").write_text("__version__ = '9.9'")
    (tmp_path / name / "part.py").write_text("value = 3")
    monkeypatch.syspath_prepend(tmp_path)
    return name


def test_the_hook_waits_for_the_whole_module_and_leaves_no_trace(name):
    seen = []
    when_imported(f"{name}.part", lambda module: seen.append(module.value))
    assert name not in sys.modules
    assert importlib.util.find_spec(f"{name}.part").loader.get_source(f"{name}.part") == "value = 3"
    assert seen == []
    module = importlib.import_module(f"{name}.part")
    assert type(module.__loader__) is type(module.__spec__.loader) is SourceFileLoader
    importlib.reload(module)
    assert seen == [3]


def test_the_hook_runs_at_once_for_what_is_imported(name):
    module, seen = importlib.import_module(name), []
    when_imported(name, seen.append)
    assert seen == [module]


def test_what_is_not_installed_stays_missing():
    when_imported("no_such_package", print)
    assert importlib.util.find_spec("no_such_package") is None


def test_an_unknown_version_is_imported_with_a_warning(name):
    when_imported(name, lambda module: module.renamed)
    with pytest.warns(RuntimeWarning, match=rf"version of {name} \(9\.9\).*renamed"):
        assert importlib.import_module(name).__version__ == "9.9"


def test_a_transfer_calls_no_method_of_a_subclass():
    """In bitsandbytes' parameters, these also move the scales."""

    class Parameter(torch.nn.Parameter):
        to = cpu = None

    for source, target in (("cpu", "ocl"), ("ocl", "cpu")):
        for dtype in (torch.float32, torch.float16):
            moved = torch.Tensor.to(Parameter(torch.arange(4.0).to(source)[::2], requires_grad=False), target, dtype)
            assert moved.tolist() == [0, 2]
            out = torch.empty(3, 2, dtype=dtype, device=target)
            assert out.copy_(Parameter(moved.to(source, torch.float32), requires_grad=False)).tolist() == [[0, 2]] * 3


@planned(scalars=("scale",))
def scaled_sum(plan, x, y, scale=2.0):
    return plan.map(lambda x, y, scale: x + y * scale, plan.empty_like(x), x, y, scale)


@pytest.fixture(scope="module")
def operator():
    for each in ("scaled_sum", "changed"):
        torch.library.define(f"guest::{each}", "(Tensor x, Tensor y, float scale=2.0) -> Tensor")
        torch.library.register_fake(f"guest::{each}", lambda x, y, scale=2.0: torch.empty_like(x))
    kernels = dict.fromkeys(("changed(x, scale, y)", "gone.out(x)", "scaled_sum(x, y, scale)"), scaled_sum)
    with pytest.raises(LookupError, match=r"parameters: guest::changed, guest::gone\.out$"):
        registry.serve_library("guest", kernels)
    assert not library.has_kernel(torch.ops.guest.changed.default)
    return torch.ops.guest.scaled_sum.default


def test_a_librarys_operator_is_served_warm_like_atens(operator):
    x, y, entered = randn(5), randn(5, seed=1), []
    arguments = x.to("ocl"), y.to("ocl")
    operator(*arguments, 5.0), operator(*arguments, 5.0)
    sys.setprofile(lambda frame, *_: entered.append(frame.f_globals["__name__"]))
    try:
        result = operator(*arguments, 6.0)
    finally:
        sys.setprofile(None)
    torch.testing.assert_close(result.cpu(), x + 6 * y)
    assert any(module.startswith("torch_bridge") for module in entered) == (not front)
    assert not any("::" in name for name in library.implemented())


class Weight(torch.nn.Parameter):
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        return super().__torch_function__(function, types, args, kwargs or {})


def test_a_librarys_operator_on_its_own_kind_of_parameter_is_fused_with_its_neighbours(operator):
    x, compiled = randn(5), torch.compile(lambda x: operator(x.abs(), x).neg())
    compiled(moved := Weight(x.to("ocl"), requires_grad=False))
    with state.device().trace() as launches:
        result = compiled(moved)
    torch.testing.assert_close(result.cpu(), -x.abs() - 2 * x)
    assert len(launches) == 1
