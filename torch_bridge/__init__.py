"""Importing this package registers the PyTorch device `ocl` and the module `torch.ocl`. It opens no device."""

from torch_bridge.compat import version as compatibility

compatibility.check_torch()  # first, because the other modules use torch's private names as they load

from torch_bridge import registration  # noqa: E402

registration.register_device()

from clgen.config import config  # noqa: E402
from torch_bridge import operators  # noqa: E402, F401
from torch_bridge.ocl import empty_cache, emulate_cuda, manual_seed_all, synchronize  # noqa: E402

if config.emulate_cuda:
    emulate_cuda()

__all__ = ["empty_cache", "manual_seed_all", "synchronize"]  # pytorch_dlprim's module has these
