"""Imports go one way, and each layer knows only what it must. This reads the source and imports none of it."""

import ast
import graphlib
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
DEVICES = ("pyopencl", "clgen.runtime")
ABOVE_KERNELS = ("clgen.selection", "clgen.tuner", "clgen.cli", "tuning_db")
FAMILIES = tuple(f"clgen.kernels.{name}" for name in ("broadcast", "reduce", "gemm", "conv", "norm"))

FORBIDDEN = {
    "tuning_db": ("clgen", "torch_bridge", "torch", "pyopencl", "mako"),
    "clgen": ("torch_bridge", "torch"),
    "clgen.ir": (*DEVICES, *ABOVE_KERNELS, "clgen.kernels"),
    "clgen.kernels": (*DEVICES, *ABOVE_KERNELS),
    "clgen.runtime": ("clgen.kernels", *ABOVE_KERNELS),
    "clgen.runtime.driver": tuple(
        f"clgen.runtime.{name}" for name in ("memory", "pool", "commands", "queue", "device")
    ),
    "torch_bridge.device": ("torch_bridge.dispatch", "torch_bridge.operators", "torch_bridge.compiler"),
    "torch_bridge.native": (
        "torch_bridge.dispatch",
        "torch_bridge.operators",
        "torch_bridge.compiler",
        "clgen.kernels",
    ),
    "clgen.children": ("pyopencl", "clgen.kernels", "clgen.tuner", "clgen.selection"),
    "clgen.selection": ("pyopencl", "clgen.tuner", "clgen.cli"),
    "clgen.tuner": (*FAMILIES, "clgen.cli"),
    "clgen.cli": ("pyopencl", "mako", "sqlite3", "sqlite_utils"),
    "torch_bridge": ("pyopencl", "mako", "clgen.rendering", "clgen.cli", "sqlite3", "sqlite_utils"),
}


def imports(source, package):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def test_every_form_of_import_is_seen():
    source = "import a.b as c\nfrom .. import d\ndef later():\n    from .e import f"
    assert list(imports(source, "top.inner")) == ["a.b", "top.d", "top.inner.e.f"]


@pytest.mark.parametrize("layer", FORBIDDEN)
def test_layer_imports_nothing_it_must_not_know(layer):
    place = ROOT.joinpath(*layer.split("."))
    files = sorted(place.rglob("*.py")) or [place.with_suffix(".py")]
    forbidden = tuple(f"{name}." for name in FORBIDDEN[layer])
    offences = [
        f"{file.relative_to(ROOT)} imports {name}"
        for file in files
        for name in imports(file.read_text(encoding="utf-8"), ".".join(file.relative_to(ROOT).parent.parts))
        if f"{name}.".startswith(forbidden)
    ]
    assert offences == []


def test_templates_hold_no_python_files():
    assert list((ROOT / "clgen" / "templates").rglob("*.py")) == []


def test_templates_import_nothing_from_kernels():
    templates = (ROOT / "clgen" / "templates").rglob("*.mako")
    assert [file.name for file in templates if "clgen.kernels" in file.read_text(encoding="utf-8")] == []


def modules():
    """By name: the file, and the package that it lies in."""
    for file in sorted(file for top in ("clgen", "torch_bridge", "tuning_db") for file in (ROOT / top).rglob("*.py")):
        parts = file.relative_to(ROOT).with_suffix("").parts
        yield ".".join(parts).removesuffix(".__init__"), (file, ".".join(parts[:-1]))


def test_no_files_import_each_other_in_a_circle():
    """Imports within functions and under TYPE_CHECKING count too."""
    found = dict(modules())

    def module_of(name):
        return name if name in found or "." not in name else module_of(name.rpartition(".")[0])

    graph = {
        module: {module_of(name) for name in imports(file.read_text(encoding="utf-8"), package)}
        & found.keys() - {module}
        for module, (file, package) in found.items()
    }
    assert "clgen.runtime.memory" in graph["clgen.runtime.queue"]
    graphlib.TopologicalSorter(graph).prepare()


def private_names(source):
    """Those of other objects. aten's operators are public under any name."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute) and re.match("_[^_]", node.attr):
            owner = ast.unparse(node.value)
            if not re.fullmatch(r"self|cls|(\w+\.)*aten(\.\w+)*", owner):
                yield f"{owner}.{node.attr}"
    yield from (name for name in imports(source, "torch_bridge") if name.startswith("torch.") and "._" in name)


def test_only_compat_spells_torchs_private_names():
    assert set(private_names("from torch._C import a\nx._cdata, aten._to_copy, self._own")) == {
        "torch._C.a",
        "x._cdata",
    }
    our_own = {"kernel._signature", "end_event._marker", "end_event._is_timed"}
    offences = [
        f"{module}: {name}"
        for module, (file, _) in modules()
        if module.startswith("torch_bridge") and not module.startswith("torch_bridge.compat")
        for name in private_names(file.read_text(encoding="utf-8"))
        if name not in our_own
    ]
    assert offences == []
