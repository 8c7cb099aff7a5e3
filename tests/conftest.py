import importlib
import os
import tempfile

import pytest

# Before clgen reads its settings, and inherited by child processes: tests never touch the user's own files.
_scratch = tempfile.TemporaryDirectory(prefix="clgen-tests-", ignore_cleanup_errors=True)
# Workers inherit the cache too, so that the native front is built once.
os.environ.setdefault("CLGEN_TEST_CACHE_DIR", os.path.join(_scratch.name, "cache"))
os.environ["CLGEN_DB"] = os.path.join(_scratch.name, "tuning.db")
os.environ["CLGEN_CACHE_DIR"] = os.environ["CLGEN_TEST_CACHE_DIR"]
os.environ["CLGEN_FALLBACK"] = "error"
os.environ.pop("CLGEN_RECORD", None)
os.environ.pop("CLGEN_TUNE", None)
if "TEST_MODEST" in os.environ:
    importlib.import_module("tests.portability.modest").impose(os.environ["TEST_MODEST"].split(","))


def pytest_addoption(parser):
    parser.addoption("--sweep", action="store_true", help="also run the long sweeps")


def pytest_configure(config):
    config.addinivalue_line("markers", "sweep: a long test that runs only with --sweep")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--sweep"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("sweep")])
        items[:] = [item for item in items if not item.get_closest_marker("sweep")]


@pytest.fixture(scope="session")
def device():
    from clgen.runtime import open_device

    return open_device(0)
