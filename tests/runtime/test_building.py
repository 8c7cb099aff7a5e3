import os
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from clgen.config import config
from clgen.errors import BuildError
from clgen.ir.plan import Launch, Plan, Source
from clgen.runtime.driver import disk_cache, quirks
from clgen.runtime.driver.build_log import first_error
from clgen.runtime.driver.builder import Builder
from tests.runtime.plans import SCALE, download, private_device, scale_plan, upload

KEY = "ab" * 32


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(config, "cache_directory", tmp_path)
    return tmp_path / "kernels"


@pytest.fixture
def compiled(monkeypatch):
    """The sources that reach the compiler."""
    sources, compile_source = [], Builder._compile
    monkeypatch.setattr(
        Builder, "_compile", lambda self, source: sources.append(source) or compile_source(self, source)
    )
    return sources


def test_a_failed_build_is_one_short_error(device):
    text = "// filler\n" * 40 + "__kernel void broken(__global int *x) {\n  x[0] = first;\n  x[1] = second;\n}\n"
    with pytest.raises(BuildError) as caught:
        device.builder.build(Source("broken", text))
    head, *excerpt, tail = str(caught.value).splitlines()
    assert "broken" in head and device.info.name in head and "first" in head and "second" not in head
    assert len(excerpt) == 5 and excerpt[2] == ">   42 |   x[0] = first;"
    assert Path(tail.removeprefix("The source is saved as ")).read_text() == text


def test_a_wrong_kernel_name_is_a_build_error(device):
    with pytest.raises(BuildError, match=r"kernel other .* no usable kernel"):
        device.prepare(Plan((Launch(Source("other", SCALE.text), (), (1,), 1),)))


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        ("<kernel>:2:1: warning: unused\n<kernel>:7:5: error: no x\n  x;\n  ^\n<kernel>:9:1: error: y", ("no x", 7)),
        ("C:\\Temp\\a.cl:7:5: fatal error: no x", ("no x", 7)),
        ("error: /tmp/a.cl:7:5: no x\nerror: /tmp/a.cl:8:5: y", ("no x", 7)),
        ("error: /tmp/a.cl:7:5 <Spelling=/tmp/a.cl:1:9>: no x", ("no x", 7)),
        ('"/tmp/a.cl", line 7: error: no x', ("no x", 7)),
        ("<kernel>(7): error: no x", ("no x", 7)),
        ("(): Warning: inlined\nptxas error   : too much shared data", ("ptxas error   : too much shared data", None)),
        (
            "ptxas application ptx input, line 90; error   : x",
            ("ptxas application ptx input, line 90; error   : x", None),
        ),
        ("\n", ("the compiler gave no reason", None)),
    ],
)
def test_logs_of_several_compilers_are_understood(log, expected):
    assert first_error(log) == expected


def test_a_good_build_is_silent(device, capfd):
    # A text that no driver has cached, so that the compiler runs.
    text = f"#warning loud\n__kernel void quiet_{os.urandom(8).hex()}(__global int *x) {{ x[0] == 1; }}"
    with warnings.catch_warnings(action="error"):
        device.builder.build(Source("quiet", text))
    assert capfd.readouterr() == ("", "")


def test_threads_build_a_source_once(compiled):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(private_device().builder.build, [SCALE] * 4))
    assert compiled == [SCALE]


def test_binaries_are_reused_and_a_damaged_one_is_rebuilt(monkeypatch, compiled, folder):
    monkeypatch.setattr(quirks, "keeps_own_build_cache", lambda info: False)

    def builds_after_a_run(**changes):
        device = private_device(**changes)
        x = upload(device, np.float32([1, 2]))
        device.prepare(scale_plan(2))([x.address] * 2, [3])
        assert download(device, x.address, 2).tolist() == [3, 6]
        return len(compiled)

    assert (builds_after_a_run(), builds_after_a_run()) == (1, 1)
    (path,) = folder.iterdir()
    path.write_bytes(path.read_bytes()[:-100])
    assert (builds_after_a_run(), builds_after_a_run()) == (2, 2)
    assert builds_after_a_run(driver="newer") == 3


def test_a_file_under_another_key_is_not_loaded(folder):
    disk_cache.store_binary(KEY, b"binary")
    assert disk_cache.load_binary(KEY) == b"binary"
    next(folder.iterdir()).rename(folder / ("cd" * 16 + ".bin"))
    assert disk_cache.load_binary("cd" * 32) is None


def test_the_cap_removes_the_least_recently_used_and_only_our_files(monkeypatch, folder):
    monkeypatch.setattr(disk_cache, "SIZE_CAP", 3500)
    keys = [digit * 64 for digit in "1234"]
    for age, key in enumerate(keys[:3]):
        disk_cache.store_binary(key, bytes(1000))
        os.utime(folder / f"{key[:32]}.bin", (age + 1, age + 1))
    (folder / "mine.cl").write_bytes(bytes(9000))
    os.utime(folder / "mine.cl", (0, 0))
    disk_cache.load_binary(keys[0])
    disk_cache.store_binary(keys[3], bytes(1000))
    assert [disk_cache.load_binary(key) is not None for key in keys] == [True, False, True, True]
    assert (folder / "mine.cl").exists()


def test_a_full_disk_leaves_the_old_file_and_no_part_of_the_new(monkeypatch, folder):
    disk_cache.store_binary(KEY, b"old")

    def write_half(path, content):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_half)
    disk_cache.store_binary(KEY, b"new")
    assert disk_cache.load_binary(KEY) == b"old" and len(list(folder.iterdir())) == 1


def test_an_unusable_folder_is_passed_over(folder, tmp_path, monkeypatch):
    folder.write_text("a file in the way")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    disk_cache.store_binary(KEY, b"binary")
    assert disk_cache.load_binary(KEY) is None
    assert disk_cache.save_source(KEY, "text").read_text() == "text"
