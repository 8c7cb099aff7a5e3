"""Turns Mako templates into OpenCL C."""

import hashlib
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from mako.lookup import TemplateLookup
from mako.template import Template

from clgen.ir import dtypes

_ROOT = Path(__file__).with_name("templates")
_LOOKUP = TemplateLookup([str(_ROOT)], strict_undefined=True, filesystem_checks=False, input_encoding="utf-8")
_FUNCTION_CALL = re.compile(rf"\bclgen_(\w+)_({'|'.join(dtype.name for dtype in dtypes.STORABLE)})\(")
_FUNCTION_DEFINITION = re.compile(r'<%def name="(\w+)\(dtype\)"')


def render(template: str | Template, **context: Any) -> str:
    """Renders a template, or the one at a path below clgen/templates. An undefined name is an error."""
    return str((_LOOKUP.get_template(template) if isinstance(template, str) else template).render(**context))


def functions_called_by(code: str) -> list[str]:
    """The definitions of the `DType.function` calls in `code` and of those they call, callees first."""
    definitions: dict[tuple[str, str], str] = {}

    def collect(text: str, callers: tuple[tuple[str, str], ...]) -> None:
        for call in dict.fromkeys(_FUNCTION_CALL.findall(text)):
            if call not in definitions and call not in callers:
                definition = _function(*call)
                collect(definition, (*callers, call))
                definitions[call] = definition

    collect(code, ())
    return list(definitions.values())


@cache
def _function(name: str, dtype_name: str) -> str:
    template = _LOOKUP.get_template(_function_files()[name])
    return str(template.get_def(name).render(dtypes.by_name(dtype_name))).strip()


@cache
def _function_files() -> dict[str, str]:
    return {
        name: f"functions/{path.name}"
        for path in _ROOT.glob("functions/*.mako")
        for name in _FUNCTION_DEFINITION.findall(path.read_text("utf-8"))
    }


def indent(code: str) -> str:
    """Indents by nesting and drops stray blank lines, since inserted pieces do not know their depth."""
    lines: list[str] = []
    depth = 0
    for line in map(str.strip, code.splitlines()):
        if not line and (not lines or not lines[-1] or lines[-1].endswith("{")):
            continue
        lines.append("  " * (depth - line.startswith(("}", ")"))) + line if line else "")
        depth += line.count("{") + line.count("(") - line.count("}") - line.count(")")
    return "\n".join(lines) + "\n"


@cache
def template_hash(folders: Iterable[str]) -> str:
    """Changes whenever a template in one of the folders does, whatever the line ends.

    What the families share (the top folder, and functions/) is left out, so that an edit there does not make every
    stored result stale. That can cost speed only: the hash ranks settings, all of which are checked against the space
    before use, and builds are cached by their whole source.
    """
    paths = sorted(path.relative_to(_ROOT).as_posix() for name in folders for path in (_ROOT / name).rglob("*.mako"))
    return hashlib.sha256("".join((_ROOT / path).read_text("utf-8") for path in paths).encode()).hexdigest()[:12]
