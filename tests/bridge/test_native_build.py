"""Building the native front, and doing without it. A script stands in for the compiler."""

import errno
import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
from click.testing import CliRunner
from filelock import FileLock

from clgen.cli.group import clgen
from clgen.config import Config, config
from clgen.errors import BuildError, ProblemError
from tests.bridge.device_helpers import run_program
from torch_bridge.native import build, library

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the compiler is a shell script")

WRITES = 'while [ "$1" != -o ]; do shift; done; echo not a library > "$2"'
FAILS = f"{WRITES}; echo 'front.cpp:1: error: no such header' >&2; exit 1"
IS_KILLED = f"{WRITES}; kill -KILL $$"


class Compiler:
    def __init__(self, path, script):
        self.path, self._log = path, path.with_name(f"{path.name}.calls")
        self._log.touch()
        self.become(script)

    def become(self, script):
        self.path.write_text(f'#!/bin/sh\necho "$@" >> {shlex.quote(str(self._log))}\n{script}\n')
        self.path.chmod(0o755)

    def calls(self):
        return self._log.read_text().splitlines()


@pytest.fixture(autouse=True)
def compiler(tmp_path, monkeypatch):
    """It is in CXX, and the cache is empty."""
    monkeypatch.setattr(config, "cache_directory", tmp_path / "a cache")
    monkeypatch.setattr(config, "native", "auto")
    compiler = Compiler(tmp_path / "c++", WRITES)
    monkeypatch.setenv("CXX", shlex.quote(str(compiler.path)))
    return compiler


def load():
    """What an import finds as its front."""
    return runpy.run_path(library.__file__)["front"]


def devices_says():
    return CliRunner().invoke(clgen, ["devices"], catch_exceptions=False).stdout.splitlines()[-1]


def test_the_first_build_says_so_in_one_line_and_is_kept(compiler, capfd, monkeypatch):
    compiler.become(f"echo a remark; echo a warning >&2; {WRITES}")
    path = build.built()
    out, err = capfd.readouterr()
    assert out == "" and err.count("\n") == 1 and err.startswith("clgen: building")
    assert path.is_relative_to(config.cache_directory) and path.read_text() == "not a library\n"
    assert build.built() == path
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert build.built() == path
    assert len(compiler.calls()) == 1 and capfd.readouterr() == ("", "")


def test_another_source_or_torch_gets_a_build_of_its_own(compiler, tmp_path, monkeypatch):
    monkeypatch.setattr(build, "SOURCE", shutil.copytree(build.SOURCE, tmp_path / "src"))
    monkeypatch.setattr(build, "_torch_folder", lambda: tmp_path)
    paths = []
    for name, text in (("version.py", "2.12"), ("src/queue.h", ""), ("version.py", "2.13"), ("version.py", "2.12")):
        (tmp_path / name).write_text(text)
        paths.append(build.built())
    assert len(set(paths)) == len(compiler.calls()) == 3 and paths[3] == paths[1]


def test_the_compiler_is_found_on_the_path_unless_cxx_names_one(compiler, tmp_path, monkeypatch):
    named = Compiler(tmp_path / "another c++", IS_KILLED)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CXX", "'another c++' --an-option")
    assert load() is None and named.calls()[0].startswith("--an-option ")
    monkeypatch.delenv("CXX")
    assert build.built().exists() and len(compiler.calls()) == len(named.calls()) == 1


RANK = """
import runpy, sys, filelock

def lock(path, FileLock=filelock.FileLock):
    print("about to wait", flush=True)
    return FileLock(path)

filelock.FileLock = lock
print(runpy.run_path(sys.argv[1])["built"]().read_text(), "torch" in sys.modules)
"""


def test_ranks_that_start_together_build_once(compiler):
    """The lock is held here until every rank has found the library missing."""
    (path := build.library_path()).parent.mkdir(parents=True)
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "cwd": Path(__file__).parents[2]}
    command, variables = [sys.executable, "-c", RANK, build.__file__], os.environ | config.environment()
    with FileLock(path.with_suffix(".lock")):
        ranks = [subprocess.Popen(command, env=variables, **options) for _ in range(3)]
        assert [rank.stdout.readline() for rank in ranks] == ["about to wait\n"] * 3
    outs, errs = zip(*(rank.communicate(timeout=120) for rank in ranks), strict=True)
    assert outs == ("not a library\n False\n",) * 3, errs
    assert len(compiler.calls()) == len("".join(errs).splitlines()) == 1


def test_a_failed_build_is_explained_and_tried_again_only_on_request(compiler, capfd):
    compiler.become(FAILS)
    assert load() is None and not build.library_path().exists()
    [log] = config.cache_directory.rglob("*.log")
    assert str(compiler.path) in log.read_text() and "error: no such header" in log.read_text()

    compiler.become(WRITES)
    capfd.readouterr()
    assert load() is None and len(compiler.calls()) == 1 and capfd.readouterr() == ("", "")
    assert f"Python front: its build failed, as {log} tells; CLGEN_NATIVE=1" in devices_says()
    config.native = "1"
    path = build.built()
    config.native = "auto"
    assert build.built() == path and len(compiler.calls()) == 2


def test_a_failed_build_is_tried_again_with_another_compiler(compiler, tmp_path, monkeypatch):
    compiler.become(FAILS)
    assert load() is None
    monkeypatch.setenv("CXX", shlex.quote(str(Compiler(tmp_path / "clang++", WRITES).path)))
    assert build.built().exists()


def test_a_build_that_was_killed_leaves_no_library_and_is_tried_again(compiler):
    compiler.become(IS_KILLED)
    assert load() is None and not build.library_path().exists()
    compiler.become(WRITES)
    assert build.built().exists()


def remove_the_compiler(compiler, monkeypatch):
    compiler.path.unlink()


def empty_the_path(compiler, monkeypatch):
    monkeypatch.delenv("CXX")
    monkeypatch.setenv("PATH", str(config.cache_directory))


def put_a_file_in_the_caches_place(compiler, monkeypatch):
    config.cache_directory.touch()


def make_the_cache_read_only(compiler, monkeypatch):
    config.cache_directory.mkdir(0o555)
    if os.access(config.cache_directory, os.W_OK):  # root may write anywhere, so act as a read-only mount does
        monkeypatch.setattr(os, "access", lambda path, mode, access=os.access: mode != os.W_OK and access(path, mode))
        monkeypatch.setattr(os, "mkdir", mock.Mock(side_effect=OSError(errno.EROFS, "Read-only file system")))


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (remove_the_compiler, r"no C\+\+ compiler was found"),
        (empty_the_path, r"no C\+\+ compiler was found"),
        (put_a_file_in_the_caches_place, "it cannot be built in .*a cache"),
        (make_the_cache_read_only, "it cannot be built in .*a cache"),
    ],
)
def test_the_python_front_steps_in_quietly_unless_the_native_one_is_required(
    spoil, reason, compiler, monkeypatch, capfd
):
    spoil(compiler, monkeypatch)
    assert load() is None and capfd.readouterr() == ("", "")
    assert re.match(f"python {reason}", " ".join(build.describe()))
    config.native = "1"
    with pytest.raises(BuildError, match=f"CLGEN_NATIVE is 1.*{reason}"):
        load()
    assert compiler.calls() == []


def test_a_failed_build_raises_if_the_native_front_is_required(compiler):
    compiler.become(FAILS)
    config.native = "1"
    with pytest.raises(BuildError, match=r"CLGEN_NATIVE is 1.*its build failed, as .*\.log tells"):
        load()


def test_the_device_works_after_a_build_that_cannot_be_loaded(compiler):
    program = """
        import pytest, torch

        with pytest.warns(RuntimeWarning, match="Python front"):
            import torch_bridge
        assert torch.arange(4.0).to("ocl")[1:].tolist() == [1, 2, 3]
    """
    run_program(program, **config.environment())
    assert load() is None and len(compiler.calls()) == 1
    [log] = config.cache_directory.rglob("*.log")
    assert "could not be loaded" in log.read_text()


def test_turned_off_it_is_neither_built_nor_loaded(compiler, recwarn):
    config.native = "0"
    assert load() is None and compiler.calls() == []
    config.native = "auto"
    build.built()
    config.native = "0"
    assert load() is None and not recwarn
    assert devices_says().endswith("Python front: CLGEN_NATIVE is 0")


def test_devices_tells_of_the_native_front_and_builds_nothing(compiler):
    assert devices_says().endswith(f"native front: the first import of torch_bridge will build it with {compiler.path}")
    assert compiler.calls() == []
    path = build.built()
    first = json.loads(CliRunner().invoke(clgen, ["devices", "--json"]).stdout)[0]
    assert (first["front"], first["front_reason"]) == ("native", f"it is built, as {path}")


def test_a_bad_value_is_named_by_the_import_and_by_devices(compiler, monkeypatch):
    message = "CLGEN_NATIVE must be auto, 0 or 1, not 'maybe'"
    bad = Config(config.environment() | {"CLGEN_NATIVE": "maybe"})
    monkeypatch.setattr(build, "config", bad)
    monkeypatch.setattr("clgen.children.process.config", bad)
    with pytest.raises(ProblemError, match=message):
        load()
    result = CliRunner().invoke(clgen, ["devices"], catch_exceptions=False)
    assert (result.exit_code, result.stderr, compiler.calls()) == (1, f"Error: {message}\n", [])
