"""The calls that make up a task, in each mode."""

from dataclasses import replace

import torch

from tests.opinfo import entries
from tests.opinfo.calls import Call, mapped, tensors_in


def calls_of(task):
    entry, dtype = entries.entries()[task.entry], getattr(torch, task.dtype)
    for number, sample in enumerate(entries.samples(entry, dtype, requires_grad=task.mode == "gradients")):
        call = call_of(task.entry, number, sample)
        if task.mode == "values":
            yield call
        elif task.mode == "gradients":
            yield replace(call, differentiable_part=sample.output_process_fn_grad)
        elif task.mode == "noncontiguous":
            arguments, keywords = mapped(_with_gaps, (call.arguments, call.keywords))
            yield replace(call, arguments=arguments, keywords=keywords)
        elif task.mode == "out":
            yield from _with_out(call)
        elif not sample.broadcasts_input:
            yield replace(call, function=entry.inplace_variant)


def call_of(name, number, sample):
    arguments = (sample.input, *sample.args)
    description = f"sample {number} {mapped(_brief, arguments)} {mapped(_brief, sample.kwargs) or ''}"
    return Call(name, entries.entries()[name].op, arguments, sample.kwargs, description.replace("'", "")[:300])


def _brief(value):
    if isinstance(value, torch.Tensor):
        return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}"
    return value


def _with_gaps(value):
    """The same values in every other element, between values that spoil a result if they are read."""
    if not isinstance(value, torch.Tensor) or value.layout != torch.strided or not value.is_contiguous():
        return value
    poison = torch.nan if value.is_floating_point() or value.is_complex() else 12
    return value.new_full((*value.shape, 2), poison)[..., 1].copy_(value)


def with_dense_out(call):
    def dense(value):
        return value.contiguous() if isinstance(value, torch.Tensor) else value

    return replace(call, keywords=call.keywords | {"out": mapped(dense, call.keywords["out"])})


def _with_out(call):
    """Once into tensors with gaps, and once into empty ones that must be resized."""
    try:
        result = call.copied_to("cpu")()
    except Exception:
        return
    if not tensors_in(result) or any(tensor.layout != torch.strided for tensor in tensors_in(result)):
        return
    for label, make in (
        ("with gaps", lambda like: _with_gaps(like.new_ones(like.shape))),
        ("empty", lambda like: like.new_empty(0)),
    ):
        keywords = call.keywords | {"out": mapped(make, result)}
        yield replace(call, keywords=keywords, description=f"{call.description} out {label}")
