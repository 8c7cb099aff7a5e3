"""Once the device is open, backward passes run in the caller's thread, on both fronts.

Autograd makes its device threads once, at the process's first backward pass: none if the device was not open by then,
and at most one for the Python front. Without them, `ocl:1` works, and so does a device that is opened later.

On the Python front, `guard` puts a hook's exception aside. It is raised again here.

Autograd keeps streams for one accelerator only, which is now ours, so it fails an assertion on any other's tensors.
"""

import functools
import re
from typing import Any

import torch

from torch_bridge.compat import dynamo, guard
from torch_bridge.device import state

_NO_STREAM = re.compile(r"_stream\S* INTERNAL ASSERT FAILED at \S*autograd")
_ONE_ACCELERATOR = (
    "torch allows one accelerator in a process, and importing torch_bridge has made it ocl, so there can be no "
    "backward pass on CUDA, MPS or XPU. Import torch_bridge only when the program is to run on ocl, and use a process "
    "for each kind of device."
)


def install() -> None:
    original = torch.autograd.graph._engine_run_backward

    @functools.wraps(original)
    def run_backward(*args: Any, **kwargs: Any) -> Any:
        try:
            if not state.is_open():
                return original(*args, **kwargs)
            with torch.autograd.set_multithreading_enabled(False):
                return original(*args, **kwargs)
        except RuntimeError as error:
            if _NO_STREAM.search(str(error)):
                raise RuntimeError(_ONE_ACCELERATOR) from error
            raise
        except SystemError:  # how the engine reports a failure whose exception has gone
            if "error" not in vars(guard.put_aside):
                raise
        raise vars(guard.put_aside).pop("error")

    dynamo.hide(run_backward, with_callees=False)
    torch.autograd.graph._engine_run_backward = torch.autograd._engine_run_backward = run_backward
