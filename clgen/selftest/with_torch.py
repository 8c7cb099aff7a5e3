"""The part of the self-test that needs torch, which only a child process imports."""

import importlib.util

from clgen.children.process import Child
from clgen.errors import ClgenError

CHECKS = ("print_a_tensor", "train_in_mixed_precision")
SERVICE = "torch_bridge.first_steps:FirstSteps"
_SECONDS = 600  # the first import may build the native front


def check_torch(index: int) -> dict[str, str]:
    """What is wrong with each check, which is nothing if it passes. There are none where torch is not installed."""
    if importlib.util.find_spec("torch") is None:
        return {}
    child, faults = Child(SERVICE), {}
    try:
        for name in CHECKS:
            try:
                if not child.is_running:
                    child.start()
                    child.call(_SECONDS, "open", index)
                faults[name] = child.call(_SECONDS, name)
            except ClgenError as error:
                faults[name] = str(error)
                child.close()  # it may not have opened the device, and the next check would run on another
    finally:
        child.close()
    return faults
