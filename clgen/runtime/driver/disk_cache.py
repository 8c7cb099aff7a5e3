"""Built programs, verdicts on them, and the sources of failed builds, on disk. Trouble there only costs a rebuild."""

import contextlib
import hashlib
import os
import re
import tempfile
from pathlib import Path

from clgen.config import config

SIZE_CAP = 512 << 20

_KEY_LENGTH = 32
_CHECKSUM_BYTES = hashlib.sha256().digest_size
# The folder may be one that the user keeps other things in: only files with these names are ever deleted.
_OWN_FILE = re.compile(rf"[0-9a-f]{{{_KEY_LENGTH}}}\.(bin|cl)(\.\w+\.partial)?")


def load_binary(key: str) -> bytes | None:
    path = _path(key, ".bin")
    try:
        content = path.read_bytes()
    except OSError:
        return None
    checksum, binary = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    if checksum != _checksum(key, binary):  # a driver may crash on a damaged binary
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # the least recently used go first
    return binary


def store_binary(key: str, binary: bytes) -> None:
    if binary:
        _write(_path(key, ".bin"), _checksum(key, binary) + binary)


def load_verdict(key: str) -> str | None:
    """What was wrong, which is empty if nothing was."""
    content = load_binary(key)
    return None if content is None else content.decode().strip()


def store_verdict(key: str, fault: str) -> None:
    store_binary(key, f"{fault}\n".encode())


def save_source(key: str, text: str) -> Path | None:
    """Saves a source for the user to read, in the temporary folder if the cache cannot take it."""
    path = _path(key, ".cl")
    if _write(path, text.encode()):
        return path
    with contextlib.suppress(OSError), tempfile.NamedTemporaryFile(prefix="clgen-", suffix=".cl", delete=False) as file:
        file.write(text.encode())
        file.flush()
        return Path(file.name)
    return None


def _path(key: str, suffix: str) -> Path:
    return config.cache_directory / "kernels" / (key[:_KEY_LENGTH] + suffix)


def _checksum(key: str, binary: bytes) -> bytes:
    return hashlib.sha256(key.encode() + binary).digest()


def _write(path: Path, content: bytes) -> bool:
    """Writes a whole file or nothing, so that processes can share the folder without a lock."""
    partial = path.with_name(f"{path.name}.{os.urandom(8).hex()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _make_room(path.parent, len(content))
        partial.write_bytes(content)
        partial.replace(path)
    except OSError:
        with contextlib.suppress(OSError):
            partial.unlink()
        return False
    return True


def _make_room(folder: Path, nbytes: int) -> None:
    files = []
    with os.scandir(folder) as entries:
        for entry in entries:
            if _OWN_FILE.fullmatch(entry.name):
                with contextlib.suppress(OSError):  # another process may have just removed it
                    status = entry.stat()
                    files.append((status.st_mtime, status.st_size, entry.path))
    excess = nbytes + sum(size for _, size, _ in files) - SIZE_CAP
    for _, size, path in sorted(files):
        if excess <= 0:
            break
        with contextlib.suppress(OSError):
            os.unlink(path)
        excess -= size
