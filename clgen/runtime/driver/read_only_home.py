"""Working without a writable home: there PoCL lists no device, and pyopencl fails to create a kernel."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path

import platformdirs
import pyopencl as cl

from clgen.config import config

_temporary_folders: dict[int, str] = {}  # by process, so that a forked child leaves its parent's alone


def redirect_caches() -> None:
    """Call before the drivers are loaded."""
    if _is_writable(platformdirs.user_cache_path()):
        return
    cl._PYOPENCL_NO_CACHE = True
    folder = config.cache_directory / "pocl"
    if not _is_writable(folder):
        folder = Path(_temporary_folders.setdefault(os.getpid(), tempfile.mkdtemp(prefix="clgen-pocl-")))
    os.environ.setdefault("POCL_CACHE_DIR", str(folder))


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK)


@atexit.register  # on import, so that it runs after the devices have finished their work
def _remove_temporary_folder() -> None:
    if folder := _temporary_folders.get(os.getpid()):
        shutil.rmtree(folder, ignore_errors=True)
