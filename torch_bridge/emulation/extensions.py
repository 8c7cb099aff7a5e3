"""Hides the packages that work only on a real CUDA device, so that code which can do without them does."""

import sys
from typing import Any

_NEED_CUDA = (
    "apex", "causal_conv1d", "cupy", "fla", "flash_attn", "flash_attn_interface", "flashinfer", "liger_kernel",
    "mamba_ssm", "sageattention", "transformer_engine", "triton", "xformers",
)  # fmt: skip


def install() -> None:
    modules: dict[str, Any] = sys.modules
    for name in _NEED_CUDA:
        modules.setdefault(name, None)  # `import` then raises, and `find_spec` finds nothing
    report = sys.excepthook

    def explain(kind: type[BaseException], error: BaseException, traceback: Any) -> None:
        if isinstance(error, ImportError) and (name := str(error.name).partition(".")[0]) in _NEED_CUDA:
            error.add_note(
                f"{name} needs a real CUDA device, so clgen hides it. Choose the program's plain torch path."
            )
        report(kind, error, traceback)

    sys.excepthook = explain
