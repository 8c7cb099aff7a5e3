"""`clgen run` and `torch.ocl.emulate_cuda`, each in a process of its own, since neither can be undone."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import torch
from click.testing import CliRunner

import torch_bridge  # noqa: F401
from clgen.cli.group import clgen
from clgen.config import Config
from clgen.errors import ProblemError
from tests.bridge.device_helpers import run_program

ROOT = Path(__file__).parents[2]


def run(*arguments, **variables):
    command = [sys.executable, "-m", "clgen", "run", *map(str, arguments)]
    return subprocess.run(command, env=os.environ | variables, cwd=ROOT, capture_output=True, text=True, timeout=600)


@pytest.fixture
def script(tmp_path):
    def write(code):
        (path := tmp_path / "my script.py").write_text(textwrap.dedent(code))
        return path

    return write


def test_a_program_written_for_cuda():
    done = run("-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider", "tests/emulation/checks.py")
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_plain_import_leaves_cuda_alone():
    assert torch.cuda.is_available.__code__.co_filename == torch.cuda.__file__
    assert not torch.ones(1).to("ocl").is_cuda and "to" not in vars(torch.Tensor)


def test_arguments_and_the_exit_status_are_the_programs_own(script):
    done = run(script("import sys; print(sys.argv[1:], 'torch' in sys.modules); sys.exit(7)"), "-m", "--help", "a b")
    assert (done.returncode, done.stdout) == (7, "['-m', '--help', 'a b'] False\n")


@pytest.mark.parametrize(
    "arguments, variables, message",
    [
        (["no such.py"], {}, "'no such.py' is neither a script nor a command"),
        ([__file__], {"TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}, "TORCH_DEVICE_BACKEND_AUTOLOAD stops torch"),
    ],
)
def test_a_program_that_cannot_start_is_refused(arguments, variables, message):
    result = CliRunner().invoke(clgen, ["run", *arguments], env=variables)
    assert result.exit_code and message in result.stderr


def test_a_folder_does_not_hide_the_command_of_its_name(tmp_path):
    (tmp_path / "pytest").mkdir()
    command = [sys.executable, "-m", "clgen", "run", "pytest", "--version"]
    assert subprocess.check_output(command, cwd=tmp_path, text=True, stderr=subprocess.STDOUT).startswith("pytest ")


def test_cudas_choice_of_devices_stands_unless_there_is_ours(monkeypatch):
    def chosen(theirs, **ours):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", theirs)
        (config := Config(ours)).follow_cuda_visible_devices()
        return config.visible_devices

    assert (chosen("1,0"), chosen(""), chosen("1", CLGEN_VISIBLE_DEVICES="2")) == ((1, 0), (), (2,))
    with pytest.raises(ProblemError, match="CUDA_VISIBLE_DEVICES must be distinct device indices"):
        chosen("GPU-1f")


@pytest.mark.sweep
def test_a_package_that_needs_cuda_is_named(script):
    done = run(script("import torch_bridge\nimport flash_attn.ops"))
    assert done.returncode == 1 and "flash_attn needs a real CUDA device" in done.stderr


@pytest.mark.sweep
def test_the_call_for_a_notebook_reaches_spawned_workers(script):
    path = script("""
        import torch

        def work(rank):
            assert torch.ones(2).cuda().sum().item() == 2

        if __name__ == "__main__":
            import torch_bridge
            torch.ocl.emulate_cuda()
            torch.ocl.emulate_cuda()
            work(0)
            torch.multiprocessing.spawn(work)
    """)
    run_program(f"import subprocess, sys; subprocess.check_call([sys.executable, {str(path)!r}])")


@pytest.mark.sweep
def test_torchrun(script):
    path = script("""
        import os, torch, torch.distributed as dist
        dist.init_process_group("nccl")
        rank = int(os.environ["LOCAL_RANK"])
        torch.cuda.set_device(rank % torch.cuda.device_count())
        dist.all_reduce(x := torch.tensor([1.0 + rank], device="cuda"))
        assert x.item() == 3 and x.device.type == "ocl"
        dist.destroy_process_group()
    """)
    done = run("torchrun", "--nproc-per-node", 2, "--standalone", "--local-addr", "127.0.0.1", path)
    assert done.returncode == 0, done.stderr
