"""Compiles OpenCL C for GPUs that the machine lacks. scripts/install_compilers.sh installs the compilers.

AMD's and Intel's are the compilers of their drivers, though not the same releases. NVIDIA's front end comes only with
its driver, so clang and libclc stand in for it: ptxas judges the inline PTX, but its register counts are estimates.
"""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from clgen.runtime.driver import ptx

RUNTIMES = Path(os.environ.get("RUNTIMES") or Path(__file__).parents[2] / ".runtimes").resolve()
AMD_LIBRARIES = RUNTIMES / "rocm-device-libs/conda/lib/amdgcn/bitcode"
OCLOC = RUNTIMES / "ocloc/usr/bin/ocloc"
LIBCLC = Path("/usr/lib/clc/nvptx64--nvidiacl.bc")

CLANG = ("clang-19", "-x", "cl", "-cl-std=CL1.2", "-cl-fp32-correctly-rounded-divide-sqrt", "-O3")
INTEL_CHIPS = ("tgllp", "acm-g10", "pvc")
NEWEST_CLANG_TARGET = 90
PTX_VERSION = "8.7"  # the first with sm_120


class CompileError(Exception):
    """Holds the compiler's log."""


@dataclass(frozen=True)
class Compiled:
    assembly: str  # for NVIDIA, the PTX and then, if nvdisasm is installed, the SASS
    registers: int  # a work-item's vector registers; for Intel, the size of the register file that a thread is given
    spilled: int  # bytes of spills and of private arrays in memory; only whether it is 0 compares between vendors
    local_bytes: int
    log: str  # warnings, such as that ptxas has serialised wgmma


def is_installed(chip: str) -> bool:
    if chip.startswith("gfx"):
        libraries = AMD_LIBRARIES / f"oclc_isa_version_{chip.removeprefix('gfx')}.bc"
        return bool(shutil.which(CLANG[0]) and shutil.which("ld.lld-19") and libraries.exists())
    if chip.startswith("sm_"):
        return bool(shutil.which(CLANG[0]) and LIBCLC.exists() and _cuda_tool("ptxas"))
    return chip in INTEL_CHIPS and OCLOC.exists()


def compile_for(chip: str, text: str, options: Sequence[str] = ()) -> Compiled:
    """Compiles a program with one kernel. `options` go to the compiler of OpenCL C."""
    if chip.startswith("gfx"):
        return _for_amd(chip, text, options)
    with tempfile.TemporaryDirectory() as folder:
        if chip.startswith("sm_"):
            return _for_nvidia(chip, text, options, Path(folder))
        if chip in INTEL_CHIPS:
            return _for_intel(chip, text, options, Path(folder))
    raise ValueError(f"No compiler is known for the chip {chip}")


def amd_code_object(chip: str, text: str, options: Sequence[str] = ()) -> bytes:
    """The linked ELF file that a driver would load."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernel.hsaco")
        _run([*_amd_command(chip, options), "-o", path, "-"], input=text)
        return path.read_bytes()


def _amd_command(chip, options):
    target = "-target", "amdgcn-amd-amdhsa", f"-mcpu={chip}", f"--rocm-device-lib-path={AMD_LIBRARIES}"
    return [*CLANG, "-pedantic-errors", *target, *options]


def _for_amd(chip, text, options):
    finished = _run([*_amd_command(chip, options), "-S", "-o-", "-"], input=text)
    registers, spills, scratch, local = (
        _number(rf"\.{name}: +(\d+)", finished.stdout)
        for name in ("vgpr_count", "vgpr_spill_count", "private_segment_fixed_size", "group_segment_fixed_size")
    )
    # A frame can outlive the spills that it was made for, once scalar registers have found room in lanes of vectors.
    if not re.search(r"^\s+(scratch|buffer|flat)_(load|store)", finished.stdout, re.MULTILINE):
        scratch = 0
    # CDNA spills into its accumulation registers first, which takes no scratch memory.
    return Compiled(finished.stdout, registers, max(scratch, 4 * spills), local, finished.stderr)


def _for_intel(chip, text, options, folder):
    (folder / "kernel.cl").write_text(text)
    environment = os.environ | {
        "LD_LIBRARY_PATH": str(OCLOC.parents[1] / "lib/x86_64-linux-gnu"),
        "IGC_ShaderDumpEnable": "1",
        "IGC_DumpToCustomDir": str(folder / "dump"),
    }
    command = [OCLOC, "compile", "-file", "kernel.cl", "-device", chip, "-options"]
    finished = _run([*command, " ".join(["-cl-std=CL1.2", *options])], cwd=folder, env=environment)
    log = finished.stdout + finished.stderr
    # Every width and retry that was compiled leaves its assembly, but only the chosen one a description.
    chosen = list(folder.glob("dump/*_simd*_entry_*.cos"))
    if "INVALID" in log or len(chosen) != 1:  # ocloc reports success even for an instruction that it cannot encode
        raise CompileError(f"ocloc made no valid kernel for {chip}:\n{log}")
    assembly, description = chosen[0].with_suffix(".asm").read_text(), chosen[0].read_text()
    in_scratch = sum(map(int, re.findall(r"^//\.(?:spill|private memory) size (\d+)", assembly, re.MULTILINE)))
    in_global = _number(r"PerThreadPrivateMemorySize *= (\d+)", description, default=0)
    local = _number(r"TotalInlineLocalMemorySize = (\d+)", description, default=0)
    return Compiled(assembly, _number(r"numGRF=(\d+)", assembly), in_scratch + in_global, local, log)


def _for_nvidia(chip, text, options, folder):
    assembly, log = _ptx(chip, text, options)
    source, binary = folder / "kernel.ptx", folder / "kernel.cubin"
    source.write_text(assembly)
    target = re.search(r"\.target (\w+)", assembly)[1]
    report = _run([_cuda_tool("ptxas"), "--verbose", f"--gpu-name={target}", source, "-o", binary]).stderr
    if disassembler := _cuda_tool("nvdisasm"):
        assembly += _run([disassembler, "--print-code", binary]).stdout
    spilled = max(map(int, re.findall(r"(\d+) bytes (?:stack frame|spill stores|cumulative stack)", report)))
    local = _number(r"(\d+) bytes smem", report, default=0)
    return Compiled(assembly, _number(r"Used (\d+) registers", report), spilled, local, log + report)


def _ptx(chip, text, options):
    """The PTX that ptxas is given, and clang's log."""
    known = min(_number(r"sm_(\d+)", chip), NEWEST_CLANG_TARGET)
    internal = "-target-feature", "+ptx85", "-mlink-builtin-bitcode", LIBCLC
    command = [*CLANG, "-target", "nvptx64-unknown-nvidiacl", f"-march=sm_{known}", "-Dasm=__asm__", *options]
    command.append("-Dnative_exp2=__nvvm_ex2_approx_f")  # libclc's is an intrinsic that this back end lacks
    command += [word for option in internal for word in ("-Xclang", option)]
    finished = _run([*command, "-S", "-o-", "-"], input=text)
    assembly = re.sub(r"\.version \S+", f".version {PTX_VERSION}", finished.stdout, count=1)
    assembly = re.sub(r"\.target \w+", f".target {chip}", assembly, count=1)
    # clang drops the group's size, which is what limits the registers that ptxas may use.
    if size := re.search(r"reqd_work_group_size\((\d+, *\d+, *\d+)\)", text):
        assembly = re.sub(r"\.entry [^{]*", rf"\g<0>.reqntid {size[1]}\n", assembly, count=1)
    if ptx.is_unfinished(text):
        assembly = ptx.finish(assembly.encode()).rstrip(b"\0").decode()
    return assembly, finished.stderr


def _cuda_tool(name):
    return shutil.which(name) or shutil.which(name, path=RUNTIMES / name / "conda/bin")


def _run(command, **keywords):
    finished = subprocess.run(command, capture_output=True, text=True, **keywords)
    if finished.returncode:
        words = shlex.join(map(str, command))
        raise CompileError(f"{words} ended with {finished.returncode}:\n{finished.stderr}{finished.stdout}")
    return finished


def _number(pattern, text, default=None):
    if found := re.search(pattern, text):
        return int(found[1])
    if default is None:
        raise CompileError(f"Nothing matches {pattern} in:\n{text[-2000:]}")
    return default
