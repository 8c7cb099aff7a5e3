"""A seeded slice of the database: a few samples of each task, because each new kernel costs a build.

The sweep has 360 tasks. TEST_SEED draws others; CI sets it to the commit's hash.
"""

import os
import random

import pytest

from tests.opinfo import entries, expected, running
from tests.opinfo.outcomes import MODES, Status

PARTS, TASKS_PER_MODE, SAMPLES_PER_TASK = 10, 6, 2


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("part", [pytest.param(at, marks=[pytest.mark.sweep] * (at > 0)) for at in range(PARTS)])
def test_a_slice_agrees_with_the_cpu(mode, part, device):
    generator = random.Random(f"{os.environ.get('TEST_SEED', '0')} {mode} {part}")
    tasks = [task for task in entries.all_tasks() if task.mode == mode and not expected.expectation(task)]
    tasks = [task for task in tasks if device.info.has_float64 or task.dtype != "float64"]
    outcomes = [
        running.run_task(task, lambda checks: generator.sample(checks, min(SAMPLES_PER_TASK, len(checks))))
        for task in generator.sample(tasks, TASKS_PER_MODE)
    ]
    assert not list(filter(None, map(expected.surprise, outcomes)))
    assert any(outcome.status is Status.DEVICE for outcome in outcomes)
