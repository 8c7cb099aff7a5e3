"""Ctrl-C, and signal handlers that use the device, at every point of the pool and the queue.

Python runs handlers when a function starts or one in C has returned. A profile function stands in for one.
"""

import itertools
import sys

import numpy as np
import pytest

from tests.runtime.plans import download, postponed, private_device, scale_plan, scale_twice_plan, upload

VALUES = np.arange(8, dtype=np.float32)


def with_handler_at(moment, handler, action):
    """Tells whether the action lasted until that moment."""
    events = itertools.count(1)

    def profile(frame, event, argument):
        if event in ("call", "c_return") and next(events) == moment:
            handler()

    try:
        sys.setprofile(profile)
        action()
    except KeyboardInterrupt:
        pass
    finally:
        sys.setprofile(None)
    return next(events) > moment


def interrupt():
    raise KeyboardInterrupt


def test_an_interrupt_anywhere_in_the_pool_loses_and_shares_no_memory():
    device = private_device()
    kept = upload(device, VALUES)

    def churn():
        held = [device.allocate(nbytes) for nbytes in (32, 32, 5000)]
        del held[0]
        device.allocate(32)
        device.memory.empty_cache()

    for moment in itertools.count(1):
        was_reached = with_handler_at(moment, interrupt, churn)
        others = [upload(device, -VALUES) for _ in range(4)]
        assert len({each.address for each in (kept, *others)}) == 5
        np.testing.assert_array_equal(download(device, kept.address, 8), VALUES)
        del others
        device.memory.empty_cache()
        books = device.memory.statistics()
        assert books.allocated == books.reserved == kept.nbytes and len(device.memory.buffers) == 2
        if not was_reached:
            break
    assert moment > 50


def test_an_interrupt_anywhere_in_a_wait_loses_and_repeats_no_held_launch():
    device, twice = private_device(), scale_twice_plan(8)
    once = device.prepare(scale_plan(8))
    for moment in itertools.count(1):
        x = upload(device, VALUES)
        postponed(device, twice, lambda: twice)([x.address] * 2, [2, 3])
        once([x.address] * 2, [5])
        was_reached = with_handler_at(moment, interrupt, device.synchronize)
        np.testing.assert_array_equal(download(device, x.address, 8), 30 * VALUES)
        if not was_reached:
            break
    assert moment > 30


@pytest.mark.parametrize("raises", [False, True])
def test_a_handler_may_launch_the_kernel_that_it_has_interrupted(raises):
    device = private_device()
    run = device.prepare(scale_plan(8))
    for moment in itertools.count(1):
        x, y, z, w = (upload(device, VALUES) for _ in range(4))

        def handler(z=z, w=w):
            run([z.address, w.address], [3])
            if raises:
                interrupt()

        def launch(x=x, y=y):
            run([x.address, y.address], [2])

        if not with_handler_at(moment, handler, launch):
            break
        if raises:
            launch()
        found = [download(device, each.address, 8) for each in (x, y, z, w)]
        np.testing.assert_array_equal(found, np.outer([1, 2, 1, 3], VALUES))
    assert moment > 10
