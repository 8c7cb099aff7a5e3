"""Launches behind an unbuilt kernel run later, in order, and nothing can tell the difference."""

from unittest import mock

import numpy as np
import pytest

from clgen.errors import BuildError, ClgenError
from clgen.runtime import queue
from tests.runtime import plans
from tests.runtime.plans import download, private_device, scale_plan, scale_twice_plan, upload

COUNT = 100
VALUES = np.arange(COUNT, dtype=np.float32)


@pytest.fixture
def device():
    return private_device()


def postponed(device, plan, built=None, expected=None):
    def finish():
        if built is not None:
            built.append(plan)
        return plan

    return plans.postponed(device, expected or plan, finish)


def test_later_launches_wait_their_turn_and_nothing_is_built_before_a_read(device):
    built, ready = [], device.prepare(scale_plan(COUNT))
    x, y, z = (upload(device, VALUES) for _ in range(3))
    postponed(device, scale_plan(COUNT), built)([x.address, y.address], [2])
    ready([y.address, z.address], [3])
    assert not built
    np.testing.assert_array_equal(download(device, z.address, COUNT), 6 * VALUES)
    assert len(built) == 1


@pytest.mark.parametrize(
    "use",
    [
        lambda device, y, z: device.copy(z.address, y.address, 4 * COUNT),
        lambda device, y, z: device.write(z.address, VALUES),
        lambda device, y, z: device.synchronize(),
        lambda device, y, z: device.queue.mark(),
        lambda device, y, z: device.queue.mark(timed=True),
        lambda device, y, z: device.queue.is_idle(),
        lambda device, y, z: device.memory.empty_cache(),
        lambda device, y, z: device.prepare(scale_plan(COUNT)).time([y.address, z.address], [1]),
    ],
)
def test_every_other_use_of_the_queue_comes_after_what_is_held(device, use):
    built = []
    x, y, z = (upload(device, VALUES) for _ in range(3))
    postponed(device, scale_plan(COUNT), built)([x.address, y.address], [2])
    use(device, y, z)
    assert built


@pytest.mark.parametrize("expected", [None, scale_plan(COUNT)], ids=["as planned", "after a change of plan"])
def test_scratch_never_takes_memory_that_a_later_launch_still_reads(device, expected):
    x, y, first, second = (upload(device, VALUES) for _ in range(4))
    postponed(device, scale_twice_plan(COUNT), None, expected)([x.address, first.address], [2, 3])
    device.prepare(scale_plan(COUNT))([y.address, second.address], [5])
    del y
    np.testing.assert_array_equal(download(device, first.address, COUNT), 6 * VALUES)
    np.testing.assert_array_equal(download(device, second.address, COUNT), 5 * VALUES)


def test_a_growing_pool_keeps_the_buffers_of_held_launches(device):
    x, y = upload(device, VALUES), upload(device, VALUES)
    postponed(device, scale_plan(COUNT))([x.address, y.address], [2])
    del x
    for megabytes in (10, 16, 25, 40, 2, 64, 100, 5):
        device.allocate(megabytes << 20)
    np.testing.assert_array_equal(download(device, y.address, COUNT), 2 * VALUES)


@pytest.mark.parametrize(("error", "factor"), [(BuildError("refused"), 3), (KeyboardInterrupt(), 6)])
def test_an_error_is_raised_once_and_an_interrupt_loses_no_launch(device, error, factor):
    errors = [error]

    def finish():
        if errors:
            raise errors.pop()
        return plan

    x, y, z = (upload(device, VALUES) for _ in range(3))
    plans.postponed(device, plan := scale_plan(COUNT), finish)([x.address, y.address], [2])
    device.prepare(scale_plan(COUNT))([y.address, z.address], [3])
    with pytest.raises(type(error)):
        device.synchronize()
    np.testing.assert_array_equal(download(device, z.address, COUNT), factor * VALUES)


def test_an_interrupt_while_the_device_catches_up_repeats_no_launch(device):
    x = upload(device, VALUES)
    postponed(device, scale_plan(COUNT))([x.address, x.address], [2])
    device.queue._until_flush = 1
    with (
        mock.patch.object(device.queue, "_flush", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        device.synchronize()
    np.testing.assert_array_equal(download(device, x.address, COUNT), 2 * VALUES)


def test_a_program_that_never_reads_still_runs(device, monkeypatch):
    monkeypatch.setattr(queue, "MOST_HELD", 3)
    built, x = [], upload(device, VALUES)
    launch = postponed(device, scale_plan(COUNT), built)
    for _ in range(4):
        launch([x.address, x.address], [2])
    assert built
    np.testing.assert_array_equal(download(device, x.address, COUNT), 16 * VALUES)


def test_a_finaliser_that_waits_during_a_build_is_refused_and_repeats_no_launch(device):
    def finish():
        with pytest.raises(ClgenError, match="finaliser"):
            device.synchronize()
        return plan

    x = upload(device, VALUES)
    plans.postponed(device, plan := scale_plan(COUNT), finish)([x.address, x.address], [2])
    np.testing.assert_array_equal(download(device, x.address, COUNT), 2 * VALUES)
