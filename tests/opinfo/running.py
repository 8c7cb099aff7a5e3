"""Runs one task in this process."""

import contextlib
import functools
import re
import time
import traceback
import warnings
from dataclasses import replace
from pathlib import Path

import torch

import torch_bridge  # noqa: F401
from clgen.config import config
from clgen.errors import UnsupportedError
from tests.opinfo import defined, entries, judging, modes
from tests.opinfo.calls import leaves, mapped, tensors_in
from tests.opinfo.outcomes import Outcome, Status

DEVICE = "ocl"
DISTURBED_RUNS = 6


def run_task(task, choose=list):
    """`choose` picks from the list of the task's calls."""
    outcome, start = Outcome(task), time.perf_counter()
    with _counted_fallbacks(), warnings.catch_warnings(action="ignore"):
        for check in choose(list(_checks(task, outcome))):
            status, detail = check()
            outcome.note(status, detail)
            outcome.samples += status != Status.NO_REFERENCE
            outcome.failed_samples += status.severity > Status.DEVICE.severity
        outcome.fallbacks = sorted(torch.ocl.fallbacks())
    if outcome.fallbacks:
        outcome.note(Status.FALLBACK, ", ".join(outcome.fallbacks))
    outcome.seconds = round(time.perf_counter() - start, 3)
    return outcome


@contextlib.contextmanager
def _counted_fallbacks():
    before, config.fallback = config.fallback, "allow"
    torch.ocl.reset_fallbacks()
    try:
        yield
    finally:
        config.fallback = before
        torch.ocl.reset_fallbacks()


def _checks(task, outcome):
    if task.mode != "errors":
        return (functools.partial(_check_results, call, outcome) for call in modes.calls_of(task))
    return (
        functools.partial(_check_error, modes.call_of(task.entry, number, error.sample_input), error)
        for number, error in enumerate(entries.error_inputs(entries.entries()[task.entry]))
    )


class _Observation:
    """Makes a call, and holds on the CPU what it returned, what it left in its arguments, and the gradients."""

    def __init__(self, call):
        before = mapped(_on_host, call.arguments) if call.entry in defined.UNIQUE_PARTS else call.arguments
        result, inputs = call(), tensors_in((call.arguments, call.keywords))
        self.strides = [judging.used_strides(tensor) for tensor in tensors_in(result)]
        self.devices = {tensor.device.type for tensor in tensors_in(result)}
        self.values = {"result": leaves(defined.unique_part(replace(call, arguments=before), mapped(_on_host, result)))}
        outs = tensors_in(call.keywords.get("out"))
        self.values["argument"] = [_on_host(item) for item in inputs if not any(item is out for out in outs)]
        self.values["out is returned"] = [one is other for one, other in zip(outs, tensors_in(result), strict=False)]
        if call.differentiable_part:
            self.values["gradient"] = mapped(_on_host, _gradients(call.differentiable_part(result), inputs))
        torch.ocl.synchronize()


def _on_host(value):
    if isinstance(value, torch.Tensor) and not value.is_meta:
        return value.detach().to("cpu", copy=True)
    return value


def _gradients(result, inputs):
    outputs = [tensor for tensor in tensors_in(result) if tensor.requires_grad]
    inputs = [tensor for tensor in inputs if tensor.requires_grad]
    if not outputs or not inputs:
        return []
    generator, seeds = torch.Generator().manual_seed(0), []
    for output in outputs:
        parts = torch.randint(-32, 33, (2, *output.shape), generator=generator) / 32  # exact in every dtype
        seeds.append((torch.complex(*parts) if output.is_complex() else parts[0]).to(output.dtype).to(output.device))
    return torch.autograd.grad(outputs, inputs, seeds, allow_unused=True)


def _check_results(call, outcome):
    try:
        expected = _Observation(call.copied_to("cpu"))
        if "out" in call.keywords:  # some of the CPU's operators ignore its strides
            expected = _Observation(modes.with_dense_out(call).copied_to("cpu"))
    except Exception:
        return Status.NO_REFERENCE, ""
    try:
        moved = call.copied_to(DEVICE)
        actual = _Observation(moved)
    except Exception as error:
        _drain()
        status = Status.REFUSED if isinstance(error, NotImplementedError | UnsupportedError) else Status.ERROR
        return status, f"{_describe(error)}; {call.description}"
    if found := list(_differences(call, actual, expected, outcome)):
        status, problem = max(found, key=lambda difference: difference[0].severity)
        return status, f"{problem}; {call.description}"
    if "cpu" in actual.devices and any(not tensor.is_cpu for tensor in tensors_in((moved.arguments, moved.keywords))):
        return Status.WRONG, f"a result is on the CPU; {call.description}"
    if actual.strides != expected.strides and outcome.task.mode == "values":
        return Status.STRIDES, f"strides {actual.strides} instead of {expected.strides}; {call.description}"
    return Status.DEVICE, ""


def _differences(call, actual, expected, outcome):
    entry, dtype = entries.entries()[call.entry], getattr(torch, outcome.task.dtype)
    tolerances, has_values = functools.partial(entries.tolerances, entry, dtype), defined.has_defined_values(call)
    exact = None
    for kind, wanted in expected.values.items():
        if len(actual.values[kind]) != len(wanted):
            yield Status.WRONG, f"{len(actual.values[kind])} {kind}s instead of {len(wanted)}"
            continue
        for index, pair in enumerate(zip(actual.values[kind], wanted, strict=True)):
            if not (problem := judging.difference(*pair, tolerances, has_values)):
                continue
            status = Status.WRONG
            if judging.is_inexact_pair(*pair) and kind in (exact := exact or _values_of(call.in_float64())):
                if judging.is_as_accurate(*pair, exact[kind][index], tolerances):
                    continue
                runs = (_values_of(call.disturbed(seed)) for seed in range(DISTURBED_RUNS))
                disturbed = [run.get(kind, exact[kind])[index] for run in runs]
                if judging.is_ill_conditioned(pair[0], exact[kind][index], disturbed, tolerances):
                    status = Status.ROUNDING
            yield status, f"{kind} {index}: {problem}"
    outcome.judged_in_float64 += exact is not None


def _values_of(call):
    try:
        return _Observation(call).values
    except Exception:
        return {}


def _check_error(call, wanted):
    def is_wanted(error):
        return isinstance(error, wanted.error_type) and re.search(wanted.error_regex, str(error))

    if not is_wanted(_error_of(call, "cpu")):
        return Status.NO_REFERENCE, ""
    error = _error_of(call, DEVICE)
    if is_wanted(error):
        return Status.DEVICE, ""
    instead = f"instead of {wanted.error_type.__name__} {wanted.error_regex!r}; {call.description}"
    return (Status.ERROR, f"{_describe(error)} {instead}") if error else (Status.WRONG, f"no error {instead}")


def _error_of(call, device):
    try:
        call.copied_to(device)()
        torch.ocl.synchronize()
    except Exception as error:
        _drain()
        return error
    return None


def _drain():
    """Keeps a bad index that a failed call has met from being blamed on the next one."""
    with contextlib.suppress(IndexError):
        torch.ocl.synchronize()


def _describe(error):
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {' '.join(str(error).split())[:240]} ({Path(frame.filename).name}:{frame.lineno})"
