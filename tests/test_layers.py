"""Imports go one way, and each layer knows only what it must. This reads the source and imports none of it."""

import ast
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
