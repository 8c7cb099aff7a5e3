"""View operators. They touch no memory, so ATen's CPU kernels serve; torch composes all other views from these."""

from torch_bridge.compat import library

_METADATA_ONLY = ("as_strided", "view", "_reshape_alias", "unfold", "view_as_real", "view_as_complex", "is_set_to")


def register() -> None:
    for name in _METADATA_ONLY:
        library.register(name, library.cpu_kernel(name))
