"""Calls that come again with the same addresses set no arguments, and give the same results."""

import numpy as np
import pytest

from clgen.errors import ProblemError
from clgen.runtime import recurrence
from tests.runtime.plans import download, private_device, scale_plan, scale_twice_plan, upload

VALUES = np.arange(8, dtype=np.float32)
ENOUGH = recurrence.SIGHTINGS + 1


@pytest.fixture
def device():
    return private_device()


def test_calls_that_take_turns_stop_setting_buffers(device):
    run, arrays = device.prepare(scale_twice_plan(8)), [upload(device, VALUES + at) for at in range(3)]

    def turn():
        for array in arrays:
            run((array.address, array.address), [-1, 2])

    for _ in range(ENOUGH):
        turn()
    own = [step for steps in device.memory.recurrence.steps.values() for step in steps]
    for step in (*run._steps, *own):
        step.set_buffer = step.set_bytes = None
    turn()
    assert len(own) == 4  # the last call has the executable's steps to itself
    for at, array in enumerate(arrays):
        np.testing.assert_array_equal(download(device, array.address, 8), (VALUES + at) * (-2) ** (ENOUGH + 1))


def test_scalars_still_change_even_between_equal_numbers(device):
    run, (x, *targets) = device.prepare(scale_plan(8)), (upload(device, VALUES) for _ in range(3))
    for factor in [2.0] * ENOUGH + [3.0, 0.0, -0.0, 0.0, 2.0]:
        for y in targets:
            run((x.address, y.address), [factor])
            assert download(device, y.address, 8).tobytes() == (VALUES * np.float32(factor)).tobytes()


def test_a_released_buffer_is_forgotten_and_its_address_can_mean_another(device):
    run, x, y = device.prepare(scale_plan(8)), upload(device, VALUES), upload(device, VALUES)
    addresses = x.address, y.address
    for _ in range(ENOUGH):
        run(addresses, [2])
        run((y.address, y.address), [2])
    assert device.memory.recurrence.steps
    del x
    device.memory.empty_cache()
    assert not device.memory.recurrence.steps
    with pytest.raises(ProblemError, match="not in the memory"):
        run(addresses, [2])
    x = upload(device, VALUES + 1)
    assert x.address == addresses[0]
    run(addresses, [2])
    np.testing.assert_array_equal(download(device, y.address, 8), 2 * (VALUES + 1))


@pytest.mark.parametrize("repeats", [1, ENOUGH])
def test_a_program_whose_addresses_keep_changing_keeps_little(device, monkeypatch, repeats):
    monkeypatch.setattr(recurrence, "CAPACITY", 4)
    run, x = device.prepare(scale_plan(1)), upload(device, np.ones(20, np.float32))
    kept = device.memory.recurrence
    for at in range(0, 20, 2):
        for _ in range(repeats):
            for address in (x.address + 4 * at, x.address + 4 * at + 4):
                run((address, address), [2])
        assert len(kept.steps) <= (4 if repeats > 1 else 0) and len(kept._sightings) <= 8
    np.testing.assert_array_equal(download(device, x.address, 20), 2.0**repeats)
