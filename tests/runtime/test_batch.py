"""Deferred launches run once each and in order, whatever happens while they wait."""

import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from clgen.errors import ProblemError
from clgen.runtime import stream
from tests.runtime.plans import download, private_device, run_python, scale_plan, upload

VALUES = np.arange(8, dtype=np.float32)


@pytest.fixture
def device():
    return private_device()


def defer_all(device, calls):
    device._stream.batch_size = len(calls) + 1
    run = device.prepare(scale_plan(8))
    for source, target, factor in calls:
        run.defer((source, target), [factor])
    assert len(device._stream.batch) == len(calls)


def test_an_idle_device_gets_work_at_once_and_little_ever_waits(device):
    x, run, waiting = upload(device, VALUES), device.prepare(scale_plan(8)), []
    for _ in range(2):
        device.synchronize()
        for _ in range(5 * stream.LARGEST_BATCH):
            run.defer((x.address, x.address), [1])
            waiting.append(len(device._stream.batch))
    assert waiting[0] == waiting[5 * stream.LARGEST_BATCH] == 0 and max(waiting) == stream.LARGEST_BATCH - 1


def test_a_heavy_launch_and_a_plain_call_do_not_wait(device):
    x, run = upload(device, VALUES), device.prepare(scale_plan(8))
    for call in (run, lambda *arguments: run.defer(*arguments, stream.LARGEST_BATCH)):
        defer_all(device, [(x.address, x.address, 2)] * 3)
        call((x.address, x.address), [1])
        assert not device._stream.batch


def test_a_shrinking_pool_keeps_the_buffers_of_waiting_launches(device):
    x, y = upload(device, VALUES), upload(device, VALUES)
    defer_all(device, [(x.address, y.address, 2)])
    del x
    for megabytes in (10, 16, 25, 40, 2, 64, 100, 5, 30, 50, 80, 20):
        device.allocate(megabytes << 20)
    assert device.memory.counts["released"]
    np.testing.assert_array_equal(download(device, y.address, 8), 2 * VALUES)


def test_a_late_error_is_raised_once_and_costs_only_its_own_launch(device):
    x = upload(device, VALUES)
    defer_all(device, [(x.address, x.address, 2), (99999 << 40, x.address, 5), (x.address, x.address, 3)])
    with pytest.raises(ProblemError, match="not in the memory"):
        device.synchronize()
    np.testing.assert_array_equal(download(device, x.address, 8), 6 * VALUES)


@pytest.mark.parametrize("handler", ["raises", "reads"])
def test_a_signal_handler_at_any_call_loses_and_repeats_no_launch(device, handler):
    """Python runs handlers when a function starts or one in C has returned. A profile function stands in for one."""
    for moment in range(1, 60):
        x, y, z = (upload(device, VALUES) for _ in range(3))
        defer_all(device, [(x.address, y.address, 2), (y.address, z.address, 3), (z.address, z.address, 5)])
        left = [moment]

        def interrupt(frame, event, argument, left=left, z=z):
            left[0] -= event in ("call", "c_return")
            if not left[0]:
                left[0] = -1
                if handler == "raises":
                    raise TimeoutError
                np.testing.assert_array_equal(download(device, z.address, 8), 30 * VALUES)

        try:
            sys.setprofile(interrupt)
            device._stream.submit()
        except TimeoutError:
            pass
        finally:
            sys.setprofile(None)
        np.testing.assert_array_equal(download(device, z.address, 8), 30 * VALUES)
    assert left[0] > 0


def test_threads_share_the_batch_and_an_executable(device):
    run = device.prepare(scale_plan(8))

    def work(factor):
        x = upload(device, VALUES)
        for _ in range(301):
            run.defer((x.address, x.address), [-1])
        run.defer((x.address, x.address), [factor])
        return download(device, x.address, 8)

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(work, range(8))), -np.outer(range(8), VALUES))


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs timers")
def test_a_real_signal_may_empty_the_batch_between_two_launches():
    """Python also runs handlers where a loop jumps back, which a profile function does not see."""
    done = run_python("""
        import signal, numpy as np
        from tests.runtime.plans import download, private_device, scale_plan, upload

        device = private_device()
        x, run, handled = upload(device, np.ones(8, np.float32)), device.prepare(scale_plan(8)), []
        run((x.address, x.address), [1])

        def handler(*_):
            handled.append(device._stream.submit())
            signal.setitimer(signal.ITIMER_REAL, 1e-4)

        signal.signal(signal.SIGALRM, handler)
        handler()
        for _ in range(20001):
            run.defer((x.address, x.address), [-1])
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        assert len(handled) > 1 and download(device, x.address, 8).tolist() == [-1] * 8
    """)
    assert done.returncode == 0, done.stderr
