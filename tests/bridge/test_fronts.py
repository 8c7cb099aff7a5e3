"""The native front, with and without its thread, does what the Python front does."""

import math
import multiprocessing
import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

import clgen
import torch_bridge
from clgen.errors import ClgenError
from clgen.tuner.workload_file import read_workload
from tests.bridge.compare import randn
from tests.bridge.fronts import ALL, NATIVE, Children
from torch_bridge.dispatch import cache

children = Children(__name__)
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
aten = torch.ops.aten


def warmed(function):
    for _ in range(3):
        function()
    return function


def succeeds_in_a_fork(function):
    process = multiprocessing.get_context("fork").Process(target=function, daemon=True)
    process.start()
    process.join()
    return process.exitcode == 0


def learn_on_the_cpu():
    weight = torch.full((3,), 2.0, requires_grad=True)
    weight.square().sum().backward()
    assert weight.grad.tolist() == [4] * 3


@needs_fork
@children.test("python", "native")
def test_a_program_that_keeps_to_the_cpu_forks_after_a_backward_pass(front):
    """It comes first, while the device is closed."""
    learn_on_the_cpu()
    assert succeeds_in_a_fork(learn_on_the_cpu)


def small_model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(8, 8), nn.Dropout(0.25), nn.Linear(8, 8)).to("ocl")


def train(model, optimizer):
    """Shrinks the outputs. Every step has another learning rate."""
    x, outputs = randn(8, 8).to("ocl"), []
    for _ in range(6):
        optimizer.zero_grad()
        with torch.autocast("ocl", torch.bfloat16):
            outputs.append(model(x))
        outputs[-1].backward(outputs[-1].detach())
        optimizer.step()
        optimizer.param_groups[0]["lr"] *= 0.9
    results = [tensor.detach().cpu() for tensor in (*outputs, *model.parameters())]
    assert results[5].norm() < results[0].norm() / 1.5
    return results


@children.run(*ALL)
def foreach_training(front):
    model = small_model()
    return train(model, torch.optim.SGD(model.parameters(), 0.02, momentum=0.5, foreach=True))


@children.run(*ALL)
def fused_training(front):
    model = small_model()
    return train(model, torch.optim.AdamW(model.parameters(), 0.03, fused=True))


@children.run(*ALL)
def random_numbers(front):
    torch.manual_seed(1)
    generators = [None, *(torch.Generator("ocl").manual_seed(seed) for seed in (2, 2**63 + 3))]
    draws = [torch.rand(8, device="ocl", generator=generator).cpu() for generator in generators * 3]
    assert torch.cat(draws).unique().numel() == 72
    return [*draws, torch.ocl.get_rng_state(), *(generator.get_state() for generator in generators[1:])]


# Neighbours share a class, and so a command list, or only just do not.
INTEGERS = (0, 1, -1, 2, 3, 5, 100, 127, 128, -129, 2**24 + 1, 2**31 - 1, 2**31, 2**53 + 1, 2**62 + 1, -(2**63), True)
REALS = (0.0, -0.0, 0.1, 0.3, 1.0, 1.1, 1.7, -2.5, 1e-30, 1e-46, 65504.0, 1e30, 1e39, math.inf, -math.inf, math.nan)
HOST_TENSORS = tuple(torch.tensor(value, dtype=dtype) for dtype in (torch.half, torch.double) for value in (0.1, 0.3))


def products_with_scalars(device):
    reals, integers = randn(8).to(device), torch.arange(-1, 7).to(device)
    products = [reals * number for number in (*INTEGERS, *REALS, *HOST_TENSORS) * 3]
    products += [integers * number for number in INTEGERS * 3]
    return [product.cpu() for product in products]


@children.run(*ALL)
def scalars(front):
    products = products_with_scalars("ocl")
    torch.testing.assert_close(products, products_with_scalars("cpu"), rtol=0, atol=2e-38, equal_nan=True)
    return products


def noisy_layer(x, weight):
    return functional.dropout(x @ weight, 0.25) * x


@children.run(*ALL)
def compiled_graph(front):
    torch.manual_seed(2)
    compiled, weight, results = torch.compile(noisy_layer), randn(8, 8).to("ocl"), []
    for seed in range(1, 5):
        x = randn(8, 8, seed=seed)
        result = compiled(x.to("ocl"), weight).cpu()
        torch.testing.assert_close(result, (x @ weight.cpu()) * x * (result != 0) / 0.75)
        results.append(result)
    assert not torch.equal(results[-1] == 0, results[-2] == 0)
    return results


@pytest.mark.parametrize("front", NATIVE)
@pytest.mark.parametrize("work", [foreach_training, fused_training, random_numbers, scalars, compiled_graph])
def test_the_bits_are_those_of_the_python_front(work, front):
    def bits(front):
        return [(each.dtype, each.stride(), bytes(each.untyped_storage())) for each in children.result(front, work)]

    assert bits(front) == bits("python")


def our_files_entered_by(function):
    """As "torch_bridge/dispatch/calls.py", once for each call."""
    root, entered = Path(clgen.__file__).parents[1], []
    sys.setprofile(lambda frame, event, _: event == "call" and entered.append(frame.f_code.co_filename))
    try:
        function()
    finally:
        sys.setprofile(None)
    ours = (*clgen.__path__, *torch_bridge.__path__)
    return [Path(name).relative_to(root).as_posix() for name in entered if name.startswith(ours)]


@children.test("python", "native")
def test_warm_calls_enter_our_python_only_on_its_front(front):
    model, x, factors = small_model(), randn(8, 8).to("ocl"), iter(range(5, 100))
    tensors = [torch.zeros(8).to("ocl") for _ in range(8)]
    calls = {
        "an operator": lambda: x * x,
        "a new number": lambda: x * (next(factors) + 0.5),
        "in place": lambda: tensors[0].mul_(0.3),
        "a list": lambda: torch._foreach_mul_(tensors, 0.3),
        "dropout": lambda: functional.dropout(x, 0.25),
        "empty": lambda: (torch.empty(next(factors), device="ocl"), torch.empty_like(x.T)),
        "item": lambda: x[1, 2].item(),
        "a model": lambda: model(x),
    }
    with torch.autocast("ocl", torch.bfloat16):
        entered = {name: our_files_entered_by(warmed(call)) for name, call in calls.items()}
    assert all(bool(files) == (front == "python") for files in entered.values()), entered


@children.test("native")
def test_views_never_enter_our_python(front):
    def views(x):
        return x.view(4, 6).T, x[1:, ::2], x.reshape(-1).unfold(0, 3, 2), x[:, None].expand(3, 2, 8), *x.detach()

    host, found = randn(3, 8), []
    x = host.to("ocl")
    assert (entered := our_files_entered_by(lambda: found.extend(views(x)))) == [], entered
    assert [(each.shape, each.stride(), each.storage_offset()) for each in found] == [
        (each.shape, each.stride(), each.storage_offset()) for each in views(host)
    ]


@children.test("python", "native")
def test_a_warm_graph_is_replayed_in_python_only_on_its_front(front):
    """The compiler's own Python hands the graph's inputs to either front."""
    compiled, x, weight = torch.compile(noisy_layer), randn(8, 8).to("ocl"), randn(8, 8).to("ocl")
    entered = our_files_entered_by(warmed(lambda: compiled(x, weight)))
    launching = [name for name in entered if name.startswith(("clgen", "torch_bridge/dispatch", "torch_bridge/native"))]
    assert bool(launching) == (front == "python"), launching


@children.test(*ALL)
def test_a_profile_and_a_recording_see_warm_calls(front):
    compiled, x, weight = torch.compile(noisy_layer), randn(8, 8).to("ocl"), randn(8, 8).to("ocl")
    square, graph = warmed(lambda: x * x), warmed(lambda: compiled(x, weight))
    with torch.ocl.profile() as eager_profile:
        squares = [square() for _ in range(3)]
    with torch.ocl.profile() as graph_profile:
        graph()
    assert [activity.operator for activity in eager_profile.activities] == ["aten::mul"] * 3
    assert any("gemm" in activity.problem for activity in graph_profile.activities)

    with tempfile.TemporaryDirectory() as folder:
        with torch.ocl.record_workload(path := Path(folder, "workload.jsonl")):
            squares += [square() for _ in range(5)]
            graph(), graph()
        square()
        counts = [calls for _, calls in read_workload(path)]
    assert counts.count(5) == 1 and set(counts) == {2, 5}, counts
    assert all(torch.equal(each.cpu(), x.cpu().square()) for each in squares)
    assert bool(our_files_entered_by(square)) == (front == "python")


@children.test("python", "native")
def test_a_dispatch_mode_sees_the_calls_that_it_sees_on_the_cpu(front):
    class Log(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            seen.append(operator)
            return operator(*args, **kwargs or {})

    def work(x):
        return (x * x).view(-1)[3].item(), torch.empty_like(x).shape, (x * 0.7).mul_(0.3)[0, 0].item()

    logs = []
    for x in (randn(8, 8), randn(8, 8).to("ocl")):
        for _ in range(3):  # cold within the mode, then warm
            seen = []
            with Log():
                logs.append((work(x), seen))
            work(x)
    assert aten.mul.Tensor in seen and all(log == logs[0] for log in logs), logs


@children.test("python", "native")
def test_a_warm_graph_saves_views_and_draws_for_its_backward_pass(front):
    def attend(x, weight, dropout):
        query, key, value = (x @ weight).view(2, 8, 3, 2, 4).permute(2, 0, 3, 1, 4)
        return functional.scaled_dot_product_attention(query, key, value, dropout_p=dropout).square().sum()

    x, weight = randn(2, 8, 6).to("ocl"), randn(6, 24).to("ocl").requires_grad_()
    compiled = torch.compile(attend, backend="clgen", dynamic=False)
    for dropout in (0.0, 0.0, 0.0, 0.3, 0.3, 0.3):
        gradients = []
        for function in (attend, compiled):
            torch.manual_seed(0)
            gradients += torch.autograd.grad(function(x, weight, dropout), weight)
        torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


@children.test("python", "native")
def test_numbers_beyond_int64_keep_their_value(front):
    for number in (5, 2**63 - 2, 2**63 + 5, 2**64 - 1) * 3:
        assert torch.empty(1, dtype=torch.uint64, device="ocl").fill_(number).item() == number
        assert (torch.zeros(1, device="ocl") + number).item() == (torch.zeros(1) + number).item()


@children.test("python", "native")
def test_a_warm_call_raises_what_the_cpu_does(front):
    def outcomes(device):
        def of(dtype):
            return torch.ones(4, 4, dtype=dtype).to(device)

        small, whole, real, row = of(torch.uint8), of(torch.int64), of(torch.float32), torch.ones(16).to(device)
        cases = {  # a call, what warms it, and what it refuses
            "remainder": (lambda value: whole % value, (True, 5), (False, 0)),
            "addmm": (lambda value: torch.addmm(small, small, small, beta=value), (2, 200), (256, 300)),
            "fill": (small.fill_, (200, 200.0), (256, 256.0, math.nan)),
            "pow": (whole.pow, (5,), (-5,)),
            "alpha": (lambda value: whole.add(whole, alpha=value), (5,), (5.0, True)),
            "uniform": (lambda value: real.uniform_(0.3, value), (0.4,), (0.2,)),
            "overlap": (lambda start: row[:8].mul_(row[start : start + 8]), (8, 0), (4,)),
            "version": (lambda value: change_what_was_saved(row, value), (False,), (True,)),
        }
        for name, (call, good, bad) in cases.items():
            for value in (*good, *good, *good, *bad, *bad, *good):
                try:
                    call(value)
                except RuntimeError:
                    yield name, value, "raises"
                else:
                    assert device != "cpu" or not any(value is each for each in bad), (name, value)
                    yield name, value, "returns"

    def change_what_was_saved(tensor, changes):
        saved, other = tensor * 0.3, tensor * 0.3
        product = tensor.detach().requires_grad_() * saved
        (saved if changes else other).mul_(0.3)
        product.backward(tensor)

    differing = [found for found, wanted in zip(outcomes("ocl"), outcomes("cpu"), strict=True) if found != wanted]
    assert not differing, differing


@children.test("python", "native")
def test_a_layer_repeats_itself_under_autocast(front):
    layer = small_model()[0]
    for x in (randn(8, 8).to("ocl"), randn(2, 4, 8).to("ocl").transpose(0, 1)):
        results = []
        for caches_casts in (True, False):
            with torch.autocast("ocl", torch.bfloat16, cache_enabled=caches_casts):
                results += [layer(x).cpu() for _ in range(3)]
        assert all(torch.equal(result, results[0]) for result in results)


@children.test("python", "native")
def test_a_result_that_is_kept_holds_no_computed_weight_after_its_backward_pass(front):
    layer, x, kept, held = small_model()[0], randn(8, 8).to("ocl"), [], []
    for _ in range(5):
        with torch.autocast("ocl", torch.bfloat16):
            result = functional.linear(x * layer.weight, layer.weight * 0.3, layer.bias * 0.3)
        result.backward(result.detach())
        kept.append(result.grad_fn)
        held.append(torch.ocl.memory_allocated())
    assert held[-1] <= held[1], held


@children.test(*NATIVE)
def test_a_refused_launch_is_raised_once_by_the_next_wait_and_names_its_operator(front):
    def with_huge_groups(problem, command_for=cache.command_for):
        command = command_for(problem)
        launches = tuple(replace(launch, group_size=1 << 24) for launch in command.launches)
        return replace(command, plan=replace(command.plan, launches=launches))

    def wait_for_an_event():
        (event := torch.Event()).record()
        event.synchronize()

    x, refused = torch.full((8,), 3.0).to("ocl"), torch.ones(24).to("ocl")
    warmed(lambda: x * x)
    with mock.patch.object(cache, "command_for", with_huge_groups):
        for wait in (torch.ocl.synchronize, x.cpu, x[0].item, wait_for_an_event):
            refused * refused
            later = x * x
            with pytest.raises(ClgenError, match=r"could not launch \w+ for aten.mul.*INVALID_WORK"):
                wait()
            assert later.tolist() == [9] * 8
    cache.clear_plans()
    assert (refused * refused).tolist() == [1] * 24


@children.test(*ALL)
def test_launches_transfers_and_releases_keep_their_order(front):
    """There are more launches than the queue lets the host get ahead by."""

    def work(device):
        x, signs, seen = torch.arange(8.0).to(device), -torch.ones(8).to(device), []
        for step in range(5001):
            x = x * signs
            if step % 1000 == 1:
                x[:2].copy_(torch.full((2,), float(step)))
            elif step % 1000 == 2:
                torch.ocl.empty_cache()
            elif step in (50, 51):
                seen.append(x[3].item())
        return seen, x.tolist()

    assert work("ocl") == work("cpu")


@needs_fork
@children.test(*ALL)
def test_a_fork_is_refused_warm_calls_and_leaves_its_parents_work_alone(front):
    x, signs = torch.arange(8.0).to("ocl"), -torch.ones(8).to("ocl")
    freed = [x * signs]

    def use_the_device():
        for use in (lambda: x.mul_(signs), x[0].item, lambda: torch.empty_like(x), torch.ocl.synchronize):
            with pytest.raises(ClgenError, match="forked"):
                use()
        freed.clear()

    for _ in range(301):
        x.mul_(signs)
    assert succeeds_in_a_fork(use_the_device)
    assert x.tolist() == freed[0].tolist() == [-value for value in range(8)]


alive_at_exit = []


@children.run(*ALL)
def leave_work_pending(front):
    """It comes last."""
    x, signs = torch.ones(1 << 16).to("ocl"), torch.full((1 << 16,), -1.0).to("ocl")
    for _ in range(1001):
        x.mul_(signs)
    alive_at_exit.extend((x, signs, torch.Generator("ocl"), torch.ones(8).pin_memory()))


@children.test(*ALL, at_exit=True)
def test_an_exit_handler_finds_the_work_done_and_may_add_to_it(front):
    x, signs, *_ = alive_at_exit
    assert x[-1].item() == -1 and x.mul_(signs)[-1].item() == 1


@pytest.mark.parametrize("front", ALL)
def test_the_process_ends_cleanly_with_work_pending(front):
    children.result(front, leave_work_pending)
    run = children.finished(front)
    assert run.returncode == 0 and "Exception ignored" not in run.stderr, run.stderr
