"""The device rests on private parts of torch, so the import checks which torch it has met."""

import re
import warnings

import torch

OLDEST = (2, 10)
NEWEST = (2, 14)


def check_torch() -> None:
    version = tuple(int(number) for number in re.findall(r"\d+", torch.__version__)[:2])
    oldest, newest = ("{}.{}".format(*limit) for limit in (OLDEST, NEWEST))
    advice = f'Install a version from {oldest} to {newest}: pip install "torch=={newest}.*"'
    if version < OLDEST:
        raise ImportError(f"torch_bridge does not work with torch {torch.__version__}. {advice}")
    if version > NEWEST:
        message = f"torch {torch.__version__} is newer than torch_bridge knows, and may not work with it. {advice}"
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    if (taken := torch._C._get_privateuse1_backend_name()) != "privateuseone":
        raise ImportError(
            f"torch has room for one added device, and {taken!r} has taken it. Do not import the package that "
            "provides it; if torch loads it by itself, set TORCH_DEVICE_BACKEND_AUTOLOAD=0."
        )
