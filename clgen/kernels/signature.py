"""A rendered kernel, taken apart at its parameters."""

import functools
import re
from collections.abc import Iterable
from typing import NamedTuple

_SIGNATURE = re.compile(r"(__kernel void \w+\(\n)([^{]*)\n\) {\n")
_INDEX_TYPE = re.compile(r"typedef \w+ index_t;\n")
_DECLARATION = re.compile(r"\s*(.*?)(\w+)$")


class Signature(NamedTuple):
    opening: str  # all before the first parameter
    parameters: list[tuple[str, str]]  # the type and the name of each
    body: str

    @staticmethod
    @functools.lru_cache(maxsize=256)
    def of(text: str) -> "Signature | None":
        """None for a user's source that has a second kernel."""
        if len(parts := _SIGNATURE.split(text)) != 4:
            return None
        declared = [(match[1], match[2]) for each in parts[2].split(",") if (match := _DECLARATION.match(each))]
        return Signature(parts[0] + parts[1], declared, parts[3])

    def with_definition(self, text: str) -> "Signature":
        """It follows the frame's own typedef, since an attribute of the kernel may stand far before it."""
        return self._replace(opening=_INDEX_TYPE.sub(lambda found: found[0] + text, self.opening, count=1))

    def rewritten(self, parameters: Iterable[str], first_lines: Iterable[str]) -> str:
        listed = ",\n".join(f"  {each}" for each in parameters)
        return f"{self.opening}{listed}\n) {{\n" + "".join(f"  {line}\n" for line in first_lines) + self.body
