"""The queue's thread and a program with one thread never meet in the driver, which would slow NVIDIA's down."""

import ctypes
import functools
import threading
import time

import torch

from clgen.runtime.driver import handles
from tests.bridge.fronts import Children

children = Children(__name__)
PARAMETERS = {"clEnqueueNDRangeKernel": 9, "clEnqueueReadBuffer": 9, "clEnqueueFillBuffer": 9, "clFlush": 1}


class Calls:
    """Of the native front to the driver's queue. Each is drawn out, so that threads which can meet do."""

    def __init__(self):
        self.names, self.threads, self.meetings = [], set(), []
        self._inside, self._hooks, self._address_of = [], [], handles.address_of

    def address_of(self, name):
        if name not in PARAMETERS:
            return self._address_of(name)
        kind = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * PARAMETERS[name])
        self._hooks.append(kind(functools.partial(self._call, name, kind(self._address_of(name)))))
        return ctypes.cast(self._hooks[-1], ctypes.c_void_p).value

    def _call(self, name, function, *arguments):
        self._inside.append(name)
        self.threads.add(threading.get_ident())
        if len(self._inside) > 1:
            self.meetings.append(tuple(self._inside))
        time.sleep(1e-4)
        status = function(*arguments)
        self._inside.remove(name)
        self.names.append(name)
        return status


@functools.cache
def watched():
    calls = Calls()
    handles.address_of = calls.address_of
    counter = torch.zeros(1, device="ocl")
    for _ in range(3):
        counter.add_(1).item()
    return calls, counter


@children.test("threaded")
def test_new_memory_and_reads_take_turns_with_launches(front):
    (calls, counter), kept = watched(), []
    expected = counter.item()
    for _ in range(30):
        for _ in range(20):
            counter.add_(1)
        time.sleep(2e-4)
        kept.append(torch.empty(1024, device="ocl"))
        expected += 20
        assert [counter.item() for _ in range(4)] == [expected] * 4
    assert len(calls.threads) == 2 and set(calls.names) == set(PARAMETERS)
    assert not calls.meetings


@children.test("threaded")
def test_the_thread_is_silent_once_the_program_waits(front):
    calls, counter = watched()
    for _ in range(10):
        calls.names.clear()
        counter.add_(1), counter.add_(1)
        torch.ocl.synchronize()
        before = list(calls.names)
        time.sleep(0.005)
        assert calls.names == before and before[-1] == "clFlush"


@children.test("threaded")
def test_work_that_nobody_waits_for_is_flushed(front):
    calls, counter = watched()
    calls.names.clear()
    counter.add_(1), counter.add_(1)
    deadline = time.monotonic() + 30
    while calls.names.count("clEnqueueNDRangeKernel") < 2 or calls.names[-1] != "clFlush":
        assert time.monotonic() < deadline
        time.sleep(0.001)
    torch.ocl.synchronize()
