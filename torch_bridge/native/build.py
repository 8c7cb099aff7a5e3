"""Builds the native front once for each torch and source, and says why where it cannot.

This file imports no torch and nothing else of the bridge, so that `clgen devices` can run it as a script.
torch's own `cpp_extension` would need ninja and setuptools, and leaves its lock behind when a build is killed.
"""

import contextlib
import hashlib
import importlib.util
import json
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from filelock import FileLock

from clgen.config import config

SOURCE = Path(__file__).with_name("src")
_IS_WINDOWS = sys.platform == "win32"


class Unavailable(Exception):
    """Says why the Python front runs."""


def library_path() -> Path:
    """Where the build for this torch, source and kind of machine is kept."""
    version = (_torch_folder() / "version.py").read_text("utf-8")  # with the commit, and the variant of the build
    sources = (path.read_text("utf-8") for path in sorted(SOURCE.iterdir()))
    digest = hashlib.sha256("\0".join((version, sys.platform, platform.machine(), *sources)).encode()).hexdigest()
    return config.cache_directory / "native" / f"front-{digest[:20]}.{'dll' if _IS_WINDOWS else 'so'}"


def built() -> Path:
    """The library, built now if need be. Processes that start together build it once."""
    path = library_path()
    if not _needs_building(path):
        return path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if _needs_building(path):
                _build(path)
    except OSError as error:
        raise Unavailable(f"it cannot be built in {path.parent}: {error}") from None
    return path


def note_failure(path: Path, log: str) -> Unavailable:
    """Keeps later imports from trying again, until the compiler is another."""
    with contextlib.suppress(OSError):
        _log_of(path).write_text(log, "utf-8")
        path.unlink(missing_ok=True)
    return _failure(path)


def describe() -> tuple[str, str]:
    """The front that an import would use, and why. Builds nothing."""
    try:
        path = library_path()
        if not _needs_building(path):
            return "native", f"it is built, as {path}"
        folder = next(each for each in path.parents if each.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise Unavailable(f"it cannot be built in {path.parent}, which cannot be written")
        return "native", f"the first import of torch_bridge will build it with {_compiler()[0]}"
    except Unavailable as reason:
        return "python", str(reason)


def _needs_building(path: Path) -> bool:
    if config.native == "0":
        raise Unavailable("CLGEN_NATIVE is 0")
    if os.path.exists(path):
        return False
    if not _compiler():
        raise Unavailable("no C++ compiler was found; install g++, clang++ or Visual Studio's Build Tools, or set CXX")
    if config.native == "auto" and os.path.exists(_log_of(path)):
        raise _failure(path)
    return True


def _build(path: Path) -> None:
    print("clgen: building its native front for this torch, once; this takes about half a minute", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        command = compile_command(_compiler(), Path(folder, path.name))
        if script := _visual_studio_script(command[0]):
            command = ["cmd", "/c", "call", str(script), "&&", *command]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        log = f"{shlex.join(command)}\n{done.stdout}{done.stderr}"
        if done.returncode < 0:
            raise Unavailable("the compiler was killed")
        if done.returncode:
            failure = note_failure(path, log)
            if config.native == "auto":
                print(f"clgen: the slower Python front runs, because {failure}", file=sys.stderr)
            raise failure
        Path(folder, path.name).replace(path)


def compile_command(compiler: list[str], output: Path) -> list[str]:
    include, libraries, source = _torch_folder() / "include", _torch_folder() / "lib", str(SOURCE / "front.cpp")
    if Path(compiler[0]).stem.lower() in ("cl", "clang-cl"):
        options = ["/nologo", "/std:c++20", "/O2", "/EHsc", "/MD", "/LD", "/bigobj", "/utf-8", "/DNOMINMAX", "/DNDEBUG"]
        options.append("/D_DISABLE_CONSTEXPR_MUTEX_CONSTRUCTOR")  # a package may have loaded an older C++ runtime
        linking = ["/link", f"/LIBPATH:{libraries}", "c10.lib", "torch_cpu.lib"]
        return [*compiler, *options, f"/I{include}", source, f"/Fe{output}", *linking]
    options = ["-std=c++20", "-O2", "-DNDEBUG", "-shared", "-fPIC", "-pthread", "-fvisibility=hidden"]
    return [
        *compiler,
        *options,
        "-isystem",
        str(include),
        source,
        "-o",
        str(output),
        f"-L{libraries}",
        "-lc10",
        "-ltorch_cpu",
    ]


def _compiler() -> list[str]:
    """Empty if there is none. On Windows, only Microsoft's C++ can be linked with torch's."""
    if named := shlex.split(os.environ.get("CXX", ""), posix=not _IS_WINDOWS):
        found = shutil.which(named[0].strip('"'))
        return [found, *named[1:]] if found else []
    if _IS_WINDOWS:
        return ["cl"] if shutil.which("cl") or _visual_studio_script("cl") else []
    return [found for name in ("c++", "g++", "clang++") if (found := shutil.which(name))][:1]


def _visual_studio_script(compiler: str) -> Path | None:
    """What puts `cl` and its headers in reach, outside a developer's prompt."""
    if not _IS_WINDOWS or compiler != "cl" or shutil.which("cl"):
        return None
    roots = [
        Path(os.environ.get(name, ""), "Microsoft Visual Studio") for name in ("ProgramFiles", "ProgramFiles(x86)")
    ]
    name = "vcvarsarm64.bat" if platform.machine() == "ARM64" else "vcvars64.bat"
    scripts = [script for root in roots for script in root.glob(f"*/*/VC/Auxiliary/Build/{name}")]
    return max(scripts, key=os.path.getmtime, default=None)


def _log_of(path: Path) -> Path:
    return path.with_name(f"{path.stem}-{hashlib.sha256(repr(_compiler()).encode()).hexdigest()[:8]}.log")


def _failure(path: Path) -> Unavailable:
    return Unavailable(f"its build failed, as {_log_of(path)} tells; CLGEN_NATIVE=1 tries again")


def _torch_folder() -> Path:
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        raise Unavailable("torch is not installed")
    return Path(spec.origin).parent


if __name__ == "__main__":
    print(json.dumps(describe()))
