import pickle
from pathlib import Path

import pytest

from clgen import errors
from clgen.config import Config

NAMES = ("database_path", "cache_directory", "visible_devices", "fallback", "native", "record", "tune")


def values(config):
    return {name: getattr(config, name) for name in NAMES}


def test_defaults_hold_for_missing_and_blank_variables():
    config = Config({"CLGEN_DB": "", "CLGEN_FALLBACK": " ", "CLGEN_TUNE": "", "CLGEN_RECORD": ""})
    assert values(config) == values(Config({}))
    assert (config.visible_devices, config.fallback, config.record, config.tune) == (None, "warn", None, False)
    assert "clgen" in config.database_path.parts and "clgen" in config.cache_directory.parts


@pytest.mark.parametrize(
    ("variable", "text", "name", "expected"),
    [
        ("CLGEN_DB", "~/a b.db", "database_path", Path.home() / "a b.db"),
        ("CLGEN_RECORD", "run.jsonl", "record", Path.cwd() / "run.jsonl"),
        ("CLGEN_VISIBLE_DEVICES", "2, 0,", "visible_devices", (2, 0)),
        ("CLGEN_VISIBLE_DEVICES", "", "visible_devices", ()),
        ("CLGEN_VISIBLE_DEVICES", "-1", "visible_devices", ()),
        ("CLGEN_FALLBACK", "Error ", "fallback", "error"),
        ("CLGEN_NATIVE", "", "native", "auto"),
        ("CLGEN_NATIVE", "0", "native", "0"),
        ("CLGEN_NATIVE", " 1", "native", "1"),
        ("CLGEN_TUNE", "1", "tune", True),
        ("CLGEN_TUNE", "false", "tune", False),
    ],
)
def test_variables_are_read(variable, text, name, expected):
    assert getattr(Config({variable: text}), name) == expected


@pytest.mark.parametrize(
    ("variable", "name", "value"),
    [
        ("CLGEN_VISIBLE_DEVICES", "visible_devices", "gpu"),
        ("CLGEN_VISIBLE_DEVICES", "visible_devices", "0,0"),
        ("CLGEN_VISIBLE_DEVICES", "visible_devices", "0,-2"),
        ("CLGEN_FALLBACK", "fallback", "never"),
        ("CLGEN_NATIVE", "native", "2"),
        ("CLGEN_TUNE", "tune", "2"),
    ],
)
def test_a_bad_value_names_where_it_came_from(variable, name, value):
    with pytest.raises(errors.ProblemError, match=f"{variable} must be .*, not '{value}'"):
        getattr(Config({variable: value}), name)
    config = Config({})
    with pytest.raises(ValueError, match=f"config.{name} must be"):
        setattr(config, name, value)
    assert values(config) == values(Config({}))


def test_wrong_types_and_misspelt_names_are_refused():
    with pytest.raises(errors.ProblemError, match="must be a path"):
        Config({}).database_path = 3
    with pytest.raises(AttributeError):
        Config({}).fall_back = "error"


@pytest.mark.parametrize("devices", [None, [], 1, [1, 0]])
@pytest.mark.parametrize("record", [None, "problems.jsonl"])
def test_a_child_agrees_whatever_it_would_inherit(devices, record):
    inherited = {"CLGEN_VISIBLE_DEVICES": "3", "CLGEN_RECORD": "old", "CLGEN_TUNE": "0"}
    parent = Config(inherited)
    parent.visible_devices, parent.record, parent.tune, parent.database_path = devices, record, True, "x.db"
    assert values(Config(inherited | parent.environment())) == values(parent)


@pytest.mark.parametrize("kind", [kind for name, kind in vars(errors).items() if name.endswith("Error")])
def test_errors_cross_between_processes(kind):
    copy = pickle.loads(pickle.dumps(kind("the reason")))
    assert (type(copy), str(copy)) == (kind, "the reason")
