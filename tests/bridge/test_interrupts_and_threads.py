"""Ctrl-C and threads, as a torch program meets them. tests/runtime/test_interrupts.py has the layer underneath.

On the Python front, Ctrl-C may be swallowed or abort the process, and threads that share a model may deadlock.
"""

import contextlib
import itertools
import queue
import random
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import nn

from tests.bridge.compare import randn
from tests.bridge.fronts import Children
from torch_bridge.compat import guard
from torch_bridge.dispatch import cache

children = Children(__name__)


def interrupt_at(moment, action):
    """Raises in the action where Python would run a signal's handler. Tells whether it lasted until that moment."""
    events = itertools.count(1)

    def profile(frame, event, argument):
        aborts = frame.f_code.co_filename == guard.__file__  # torch calls the Python front's guard in destructors
        if event in ("call", "c_return") and not aborts and next(events) == moment:
            raise KeyboardInterrupt

    with contextlib.suppress(KeyboardInterrupt):
        try:
            sys.setprofile(profile)
            action()
        finally:
            sys.setprofile(None)
    return next(events) > moment


def assert_interrupts_corrupt_nothing(action, before=lambda: None, stride=1):
    """After each, a live tensor has its values, new tensors share no memory, and the action gives what it should."""
    host = torch.arange(8.0)
    live, expected = host.to("ocl"), action(host)
    action(live)
    for tries, moment in enumerate(itertools.count(1, stride)):
        before()
        if not interrupt_at(moment, lambda: action(live)):
            assert tries > 10, tries
            return
        others = [live * -float(factor) for factor in range(5, 9)]
        assert action(live) == expected, moment
        found = [tensor.tolist() for tensor in (live, *others)]
        assert found == [(host * factor).tolist() for factor in (1, -5, -6, -7, -8)], moment


@children.test("python", "threaded")
def test_an_interrupt_anywhere_in_warm_calls_and_transfers_corrupts_nothing(front):
    assert_interrupts_corrupt_nothing(lambda x: (x * torch.ones(8).to(x.device)).mul_(x)[2:].tolist())


@children.test("python", "threaded")
def test_an_interrupt_anywhere_in_emptying_the_cache_corrupts_nothing(front):
    def churn(x):
        freed = [x.new_empty(size) for size in (8, 8, 2000)]
        square = x * x
        del freed
        torch.ocl.empty_cache()
        return square.tolist()

    assert_interrupts_corrupt_nothing(churn)


@children.test("python", "threaded")
def test_an_interrupt_while_a_call_is_planned_leaves_no_wrong_plan(front):
    assert_interrupts_corrupt_nothing(lambda x: (x * 7.0).tolist(), before=cache.clear_plans, stride=7)


@contextlib.contextmanager
def switching_often():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        yield
    finally:
        sys.setswitchinterval(interval)


def count_swallowed(work, presses):
    """Another thread presses Ctrl-C at random moments, each of which should end the work."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with the signal ignored
    delays, sent, swallowed, moments = queue.SimpleQueue(), [], 0, random.Random(0)

    def press():
        for delay in iter(delays.get, None):
            time.sleep(delay)
            signal.raise_signal(signal.SIGINT)
            sent.append(delay)

    (keyboard := threading.Thread(target=press, daemon=True)).start()
    with switching_often():
        for count in range(presses):
            try:
                delays.put(moments.uniform(0, 0.003))
                while len(sent) <= count:
                    work()
                work()
                swallowed += 1
            except KeyboardInterrupt:
                pass
    delays.put(None)
    keyboard.join()
    return swallowed


def model_and_input(device):
    """Whole numbers, with which every order of summing gives the same result."""
    model = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8))
    for seed, parameter in enumerate(model.parameters()):
        parameter.data = randn(*parameter.shape, seed=seed).sign()
    return model.to(device), randn(8, 8, seed=9).sign().to(device)


def gradients(model, x):
    return [each.tolist() for each in torch.autograd.grad(model(x), list(model.parameters()), x)]


@children.test("threaded")
def test_ctrl_c_raises_in_training_and_in_inference(front):
    model, x = model_and_input("ocl")
    model[0].weight.register_hook(lambda gradient: gradient * gradient.new_tensor(1))

    def train():
        model(x).backward(x)
        model[0].bias.grad[0].item()

    def infer():
        model(torch.ones(8, 8).to("ocl")).detach().cpu()
        torch.ocl.empty_cache()

    for work in (train, infer):
        work(), work()  # the second adds to the gradients
        assert (swallowed := count_swallowed(work, presses=200)) == 0, f"{swallowed} in {work.__name__}"
    assert gradients(model, x) == gradients(*model_and_input("cpu"))


@children.test("threaded")
def test_threads_share_a_model_under_autocast(front):
    steps = 300

    def train(model, x, steps):
        for _ in range(steps):
            with torch.autocast(x.device.type, torch.bfloat16):
                result = model(x)
            result.backward(x.bfloat16())

    (model, x), (reference, host) = model_and_input("ocl"), model_and_input("cpu")
    with switching_often(), ThreadPoolExecutor(2) as pool:
        list(pool.map(train, [model] * 2, [x] * 2, [steps] * 2))
    train(reference, host, 1)
    for found, once in zip(model.parameters(), reference.parameters(), strict=True):
        torch.testing.assert_close(found.grad.cpu(), 2 * steps * once.grad, rtol=0, atol=0)


@children.test("threaded")
def test_threads_share_a_model_while_one_empties_every_cache(front):
    (model, x), expected = model_and_input("ocl"), gradients(*model_and_input("cpu"))

    def count_right(empties):
        right = 0
        for step in range(60):
            right += gradients(model, x) == expected
            if empties and step % 10 == 0:
                cache.clear_plans()
                torch.ocl.empty_cache()
        return right

    with switching_often(), ThreadPoolExecutor(3) as pool:
        assert list(pool.map(count_right, (False, False, True))) == [60] * 3
