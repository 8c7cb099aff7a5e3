"""Settings. This is the one place that parses the `CLGEN_*` variables; each has an attribute on `config`."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Generic, TypeVar

import platformdirs

from clgen.errors import ProblemError

Value = TypeVar("Value")
Word = TypeVar("Word", bound=str)

_SWITCHES = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(("0", "false", "no", "off"), False)


def _parse_path(value: object) -> Path:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise ValueError("a path")
    # Absolute, so that a change of directory does not move the file.
    return Path(os.path.abspath(os.path.expanduser(value)))


def _parse_optional_path(value: object) -> Path | None:
    return None if value is None else _parse_path(value)


def _parse_devices(value: object) -> tuple[int, ...] | None:
    if value is None or value == "all":
        return None
    if isinstance(value, str):
        # As with CUDA_VISIBLE_DEVICES, an empty value and -1 both hide every device.
        words = [] if value.strip() in ("", "-1") else value.strip().removesuffix(",").split(",")
    else:
        words = [str(item) for item in (value if isinstance(value, list | tuple | range) else [value])]
    indices = tuple(int(word) for word in words if word.strip().isdecimal())
    if len(set(indices)) != len(words):
        raise ValueError("distinct device indices, such as 0 or 1,0")
    return indices


def _one_of(*words: Word) -> Callable[[object], Word]:
    def parse(value: object) -> Word:
        for word in words:
            if str(value).strip().lower() == word:
                return word
        raise ValueError(f"{', '.join(words[:-1])} or {words[-1]}")

    return parse


def _parse_switch(value: object) -> bool:
    if (switch := _SWITCHES.get(str(value).strip().lower())) is None:
        raise ValueError("1 or 0")
    return switch


def _parse_optional_count(value: object) -> int | None:
    if value is not None and not str(value).strip().isdecimal():
        raise ValueError("a whole number, 0 or more")
    return None if value is None else int(str(value))


def _as_text(value: object) -> str:
    if isinstance(value, tuple):
        return ",".join(map(str, value)) or "-1"  # Windows cannot pass on an empty variable
    return str(int(value) if isinstance(value, bool) else value)


class _Setting(Generic[Value]):
    """An attribute that checks what it is given. Until it is set, it has the value of its variable.

    The variable is parsed on first use, so that a bad one fails where it can be reported, not in an import.
    """

    def __init__(self, variable: str, parse: Callable[[object], Value], default: Callable[[], object]) -> None:
        self.variable = variable
        self._parse = parse
        self._default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, config: "Config", owner: type | None = None) -> Value:
        if config is None:
            return self
        try:
            return config._values[self.name]
        except KeyError:
            pass
        text = config._variables.get(self.variable)
        if text is None or (not text.strip() and self._parse is not _parse_devices):
            value = self._parse(self._default())
        else:
            value = self._checked(text, self.variable)
        return config._values.setdefault(self.name, value)

    def __set__(self, config: "Config", value: object) -> None:
        config._values[self.name] = self._checked(value, f"config.{self.name}")

    def _checked(self, value: object, origin: str) -> Value:
        try:
            return self._parse(value)
        except ValueError as expected:
            raise ProblemError(f"{origin} must be {expected}, not {value!r}") from None


class Config:
    """The settings of this process, starting from the `CLGEN_*` variables."""

    __slots__ = ("_values", "_variables")  # so that a misspelt setting is an error

    database_path = _Setting("CLGEN_DB", _parse_path, lambda: platformdirs.user_data_path("clgen", False) / "tuning.db")
    cache_directory = _Setting("CLGEN_CACHE_DIR", _parse_path, lambda: platformdirs.user_cache_path("clgen", False))
    visible_devices = _Setting("CLGEN_VISIBLE_DEVICES", _parse_devices, lambda: None)
    builders = _Setting("CLGEN_BUILDERS", _parse_optional_count, lambda: None)
    emulate_cuda = _Setting("CLGEN_EMULATE_CUDA", _parse_switch, lambda: False)
    explain = _Setting("CLGEN_EXPLAIN", _parse_optional_path, lambda: None)
    fallback = _Setting("CLGEN_FALLBACK", _one_of("warn", "allow", "error"), lambda: "warn")
    matrix_units = _Setting("CLGEN_MATRIX_UNITS", _one_of("all", "mma", "native", "none"), lambda: "all")
    native = _Setting("CLGEN_NATIVE", _one_of("auto", "0", "1"), lambda: "auto")
    record = _Setting("CLGEN_RECORD", _parse_optional_path, lambda: None)
    tune = _Setting("CLGEN_TUNE", _parse_switch, lambda: False)

    def __init__(self, variables: Mapping[str, str] = os.environ) -> None:
        self._variables = {name: text for name, text in variables.items() if name.startswith("CLGEN_")}
        self._values: dict[str, Any] = {}

    def follow_cuda_visible_devices(self) -> None:
        """Takes `CUDA_VISIBLE_DEVICES` for `CLGEN_VISIBLE_DEVICES`, unless that chooses devices itself."""
        if self.visible_devices is None and (text := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
            self._values["visible_devices"] = vars(Config)["visible_devices"]._checked(text, "CUDA_VISIBLE_DEVICES")

    def environment(self) -> dict[str, str]:
        """The variables to lay over `os.environ` so that a child process has these settings."""
        variables = {}
        for setting in _SETTINGS:
            value = getattr(self, setting.name)
            variables[setting.variable] = "" if value is None else _as_text(value)
        # An empty value would hide every device.
        variables["CLGEN_VISIBLE_DEVICES"] = variables["CLGEN_VISIBLE_DEVICES"] or "all"
        return variables

    def __repr__(self) -> str:
        return f"Config({', '.join(f'{setting.name}={getattr(self, setting.name)!r}' for setting in _SETTINGS)})"


_SETTINGS = [setting for setting in vars(Config).values() if isinstance(setting, _Setting)]

config = Config()
