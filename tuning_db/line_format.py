"""JSON lines under a header that names their format and its version."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from . import validation
from .errors import FormatError
from .json_lines import read_json_lines


@dataclass(frozen=True)
class LineFormat:
    name: str
    version: int
    description: str  # for messages, such as "a workload"
    may_be_empty: bool = False

    @property
    def header(self) -> str:
        return json.dumps({"format": self.name, "version": self.version})

    def read(self, path: str | os.PathLike[str], max_bytes: int) -> Iterator[tuple[int, dict[str, Any]]]:
        """As `read_json_lines`, without the headers. Another format or a newer version is a `FormatError` too."""
        has_header = False
        for number, line in read_json_lines(path, max_bytes=max_bytes):
            if has_header and "format" not in line:  # files joined end to end have several headers
                yield number, line
                continue
            try:
                self._check_header(line)
            except ValueError as error:
                raise FormatError(path, number, str(error)) from None
            has_header = True
        if not (has_header or self.may_be_empty):
            raise FormatError(path, None, f"the file is empty; it must start with {self.header}")

    def _check_header(self, line: dict[str, Any]) -> None:
        if line.get("format") != self.name:
            raise ValueError(f"not {self.description}; the file must start with {self.header}")
        version = validation.integer("version", line.get("version"), range(1, 2**31))
        if version > self.version:
            raise ValueError(
                f"format version {version} is from a newer release (this one reads {self.version}); upgrade clgen"
            )
