"""Shared by the template tests."""

import random
from dataclasses import replace

from clgen.kernels.contract import Sample
from clgen.selection.trial import Trial


def prepare(device, problem, settings=None):
    settings = problem.default(device.info) if settings is None else settings
    assert settings in problem.space(device.info), settings
    return device.prepare(problem.plan(settings, device.info))


def check(device, problem, settings=None, sample=None):
    """Asserts that the kernels give the reference's outputs and write nothing else."""
    fault = Trial(device, problem, sample).check(prepare(device, problem, settings))
    assert fault is None, f"{problem.describe()} with {settings or 'defaults'}: {fault}"


def run(device, problem, inputs, scalars=(), settings=None):
    """The outputs for given inputs, to compare with values that the test states itself."""
    return Trial(device, problem, Sample(inputs, scalars)).run(prepare(device, problem, settings))


def draw(device, problem, seed):
    return problem.space(device.info).draw(random.Random(str(seed)))


def as_gpu(device, compute_units=132):
    """The limits of a large GPU, as far as `device` can run what is planned for them."""
    return replace(
        device.info,
        type="gpu",
        compute_units=compute_units,
        max_group_size=min(device.info.max_group_size, 1024),
        local_memory=min(device.info.local_memory, 49152),
        float_vector_width=1,
    )


def check_as_gpu(device, problem, seed=None, compute_units=132):
    """Like `check`, for the kernels that a GPU gets: by default, or with the settings that `seed` draws."""
    info = as_gpu(device, compute_units)
    settings = problem.default(info) if seed is None else problem.space(info).draw(random.Random(str(seed)))
    fault = Trial(device, problem).check(device.prepare(problem.plan(settings, info)))
    assert fault is None, f"{problem.describe()} with {settings}: {fault}"
