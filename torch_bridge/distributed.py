"""torch.distributed on device tensors: each collective runs on host copies, on the group's CPU backend."""

import concurrent.futures
import functools
import warnings
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor
from torch.distributed import Work
from torch.futures import Future

from torch_bridge.compat import default_backend, dynamo, library, private, reducer
from torch_bridge.compat.private import tree_leaves, tree_map_only

# What each operator does with its leading arguments: reads them, writes them, or both.
_USES = {
    **dict.fromkeys(("allreduce_", "allreduce_coalesced_", "broadcast_", "reduce_"), ("update",)),
    **dict.fromkeys(
        (
            *("allgather_", "_allgather_base_", "allgather_coalesced_", "allgather_into_tensor_coalesced_"),
            *("reduce_scatter_", "_reduce_scatter_base_", "reduce_scatter_tensor_coalesced_"),
            *("alltoall_", "alltoall_base_", "gather_", "scatter_"),
        ),
        ("write", "read"),
    ),
    "send": ("read",),
    "recv_": ("write",),
    "barrier": ("unused",),
}

_c10d = torch.library.Library("c10d", "IMPL")
# A waiter for each operation in flight, since they can finish in any order. Idle ones are used again.
_waiters = concurrent.futures.ThreadPoolExecutor(1024, "ocl-collective")


class _Pending(Work):
    """An operation whose results a waiter puts on the device. torch's own wrapper of a future would hide errors."""

    # On its way to the caller, or into DistributedDataParallel, only C++ holds it, which lets the Python part die.
    _unclaimed: set["_Pending"] = set()  # noqa: RUF012

    def __init__(self, finish: Callable[[], list[Tensor]]) -> None:
        super().__init__()
        self._task = _waiters.submit(finish)
        self._unclaimed.add(self)

    def wait(self, timeout: timedelta | None = None) -> bool:
        if not concurrent.futures.wait([self._task], timeout.total_seconds() if timeout else None).done:
            raise RuntimeError(f"Operation timed out after {timeout}")
        self.result()
        return True

    def result(self) -> list[Tensor]:
        self._unclaimed.discard(self)
        return self._task.result()

    def is_completed(self) -> bool:
        self._unclaimed.discard(self)
        return self._task.done()

    def get_future(self) -> Future[Any]:
        self._unclaimed.discard(self)
        task, trigger = self._task, Future[None]()
        # C++ sees a future's error only if a callback has raised it.
        future = trigger.then(lambda _: task.result())
        task.add_done_callback(lambda _: trigger.set_result(None))
        return future


def register() -> None:
    kernels = {name: _through_host(name, uses) for name, uses in _USES.items()}
    with warnings.catch_warnings():
        # torch's kernels for the device would hand its addresses to Gloo.
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        for name, kernel in {**kernels, "recv_any_source_": _refuse_any_source}.items():
            dynamo.hide(kernel)
            _c10d.impl(name, kernel, "PrivateUse1")
    default_backend.install()
    reducer.install()


def _through_host(name: str, uses: tuple[str, ...]) -> library.Kernel:
    operator = getattr(torch.ops.c10d, name).default
    names = [argument.name for argument in private.schema(operator).arguments]
    flag = names.index("async_op") if "async_op" in names else None
    returns_tensors = len(private.schema(operator).returns) == 2

    def kernel(*arguments: Any) -> Any:
        staged = [
            tree_map_only(Tensor, _download if use in ("read", "update") else _blank, value)
            for use, value in zip(uses, arguments, strict=False)
        ]
        started = operator(*staged, *arguments[len(uses) :])
        work = started[1] if returns_tensors else started
        if uses[0] in ("write", "update"):
            finish = functools.partial(_finish, Work.unbox(work), tree_leaves(arguments[0]), tree_leaves(staged[0]))
            is_blocking = flag is not None and flag < len(arguments) and not arguments[flag]
            work = (_finished(finish()) if is_blocking else _Pending(finish)).boxed()
        return (arguments[0], work) if returns_tensors else work

    return kernel


def _download(tensor: Tensor) -> Tensor:
    return tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)


def _blank(tensor: Tensor) -> Tensor:
    return torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu")


def _finish(work: Work, targets: list[Tensor], results: list[Tensor]) -> list[Tensor]:
    work.wait()
    # As on CUDA, autograd must not notice: DistributedDataParallel broadcasts buffers that a graph has saved.
    with torch.inference_mode():
        for target, result in zip(targets, results, strict=True):
            target.data.copy_(result)
    return targets


def _finished(results: list[Tensor]) -> Work:
    future = Future[list[Tensor]]()
    future.set_result(results)
    return default_backend.work_from_future(future)


def _refuse_any_source(*arguments: Any) -> None:
    raise NotImplementedError("recv into an ocl tensor needs `src`. To receive from any rank, use a CPU tensor.")
