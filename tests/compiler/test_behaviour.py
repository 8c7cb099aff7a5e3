"""What a compiled function must keep of eager mode's behaviour."""

import copy
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from tests.bridge.compare import randn
from torch_bridge.compiler import layouts
from torch_bridge.device import state


def on_device(*shape, seed=0):
    return randn(*shape, seed=seed).to("ocl")


def test_outputs_stay_valid_after_the_next_call():
    compiled = torch.compile(lambda x: (x * 2).cumsum(0) + 1)
    results = [compiled(torch.full((3,), value).to("ocl")) for value in (1.0, 2.0, 3.0)]
    assert [result.tolist() for result in results] == [[3, 5, 7], [5, 9, 13], [7, 13, 19]]


def test_replay_does_not_pass_through_the_dispatcher():
    x, compiled = on_device(4, 4), torch.compile(lambda x: (x @ x).relu().sum(0))
    compiled(x)
    with torch.profiler.profile() as profile:
        compiled(x)
    assert not {"aten::mm", "aten::relu", "aten::sum"} & {event.name for event in profile.events()}


def test_new_sizes_share_their_builds():
    def function(x):
        return (x.exp() + 1).sum(1)

    compiled, counts = torch.compile(function, dynamic=True), []
    for rows in range(3, 16):
        x = randn(rows, 7)
        torch.testing.assert_close(compiled(x.to("ocl")).cpu(), function(x))
        counts.append(len(state.device().builder._programs))
    assert counts[-1] - counts[0] <= 4  # work-groups come in powers of two, and eager mode has kernels of its own


@pytest.mark.parametrize("shift", [None, 0, 3])
def test_inputs_are_updated_even_where_they_overlap(shift):
    def function(x, y):
        x.mul_(2)
        return x + y

    def run(function, device):
        base = torch.arange(12.0).to(device)
        total = function(base[:6], base[6:].clone() if shift is None else base[shift : shift + 6])
        return total.tolist(), base.tolist()

    assert run(torch.compile(function), "ocl") == run(function, "cpu")


def test_a_returned_view_still_aliases_its_input():
    x = torch.arange(4.0).to("ocl")
    torch.compile(lambda x: x.mul_(2)[1:])(x).add_(1)
    assert x.tolist() == [0, 3, 5, 7]


def test_each_call_draws_new_numbers_and_the_seed_repeats_them():
    x, compiled = torch.ones(512).to("ocl"), torch.compile(lambda x: functional.dropout(x, 0.5) + torch.rand_like(x))
    runs = []
    for _ in range(2):
        torch.manual_seed(3)
        runs.append([compiled(x).tolist() for _ in range(2)])
    assert runs[0] == runs[1] and runs[0][0] != runs[0][1]


def test_a_generator_of_the_device_advances_as_in_eager_mode():
    def add_noise(x, generator):
        return x + torch.rand(x.shape, generator=generator, device=x.device)

    x, default_state, runs = torch.zeros(8).to("ocl"), torch.ocl.get_rng_state(), []
    for function in (add_noise, torch.compile(add_noise)):
        first, second = (torch.Generator("ocl").manual_seed(seed) for seed in (5, 6))
        draws = [function(x, generator).tolist() for generator in (first, first, second, first, second)]
        runs.append((draws, first.get_state().tolist(), second.get_state().tolist()))
    assert runs[1] == runs[0] and len(set(map(tuple, draws))) == 5
    assert torch.equal(torch.ocl.get_rng_state(), default_state)


def test_compiling_leaves_the_random_numbers_of_another_thread_alone():
    compiled, is_done = torch.compile(lambda x: (x.exp() + 1).sum(1), dynamic=True), threading.Event()

    def draw():
        return torch.rand(8, device="ocl").tolist()

    def keep_drawing():
        draws = [draw()]
        while not is_done.wait(0.0005):
            draws.append(draw())
        return draws

    draw()
    torch.manual_seed(4)
    with ThreadPoolExecutor(1) as pool:
        drawing = pool.submit(keep_drawing)
        try:
            for rows in range(9, 16):  # the first is traced, and each gets a command list
                compiled(on_device(rows, 7))
        finally:
            is_done.set()
    torch.manual_seed(4)
    assert drawing.result() == [draw() for _ in drawing.result()]


def test_a_graph_break_and_an_operator_that_cannot_be_replayed():
    def function(x):
        y = x.sin()
        if y.sum() > 0:
            y = y * 2
        return y[y > 0].sum() + torch.linalg.vector_norm(y)

    compiled = torch.compile(function)
    for x in (randn(9).abs(), -randn(9).abs()):
        torch.testing.assert_close(compiled(x.to("ocl")).cpu(), function(x))


def test_a_bad_index_is_still_an_error():
    compiled, table = torch.compile(lambda table, index: table[index] * 2), on_device(4)
    with pytest.raises(IndexError):
        compiled(table, torch.tensor([1, 9]).to("ocl")).cpu()
    assert compiled(table, torch.tensor([1, 2]).to("ocl")).tolist() == (table[1:3] * 2).tolist()


def test_cpu_tensors_keep_their_back_end(monkeypatch):
    seen = []
    monkeypatch.setattr("torch._inductor.compile_fx.compile_fx", lambda graph, *_, **__: seen.append(graph) or graph)
    compiled = torch.compile(lambda x: x + 1)
    assert compiled(torch.ones(2).to("ocl")).tolist() == [2, 2] and not seen
    assert compiled(torch.ones(2)).tolist() == [2, 2] and len(seen) == 1


@pytest.mark.parametrize("mixed", [False, pytest.param(True, marks=pytest.mark.sweep)])
def test_training_follows_eager_mode(mixed):
    eager = nn.Sequential(nn.Linear(6, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.2), nn.Linear(8, 3)).to("ocl")
    other, x = copy.deepcopy(eager), on_device(16, 6)
    for model, forward in ((eager, eager), (other, torch.compile(other))):
        torch.manual_seed(1)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for _ in range(3):
            optimizer.zero_grad()
            with torch.autocast("ocl", torch.bfloat16, enabled=mixed):
                result = forward(x)
            assert result.dtype == (torch.bfloat16 if mixed else torch.float32)
            result.float().square().mean().backward()
            optimizer.step()
    tolerances = {"rtol": 1.6e-2, "atol": 1e-3} if mixed else {}
    torch.testing.assert_close(other.state_dict(), eager.state_dict(), **tolerances)


def test_compiling_takes_no_memory_for_all_the_temporaries_at_once():
    def pad_and_sum(x):
        for _ in range(8):
            x = x + torch.ops.aten.select_backward(x, (2, *x.shape), 0, 1).sum(0)
        return x

    x = on_device(2**21 + 8)  # smaller fills would share a launch, and so all be alive at once
    torch.ocl.reset_peak_memory_stats()
    before = torch.ocl.memory_allocated()
    result = torch.compile(pad_and_sum)(x)
    assert torch.ocl.max_memory_allocated() - before < 8 * x.nbytes
    torch.testing.assert_close(result.cpu(), 256 * x.cpu())


@pytest.mark.parametrize(("taps", "groups", "gains"), [(3, 1, True), (1, 1, False), (3, 32, False)])
def test_a_graph_turns_channels_last_only_for_wide_windows(monkeypatch, taps, groups, gains):
    monkeypatch.setattr(layouts, "prefers_channels_last", lambda image: True)
    generator = torch.Generator().manual_seed(0)
    x, weight = (torch.randn(shape, generator=generator) for shape in ((2, 32, 6, 6), (32, 32 // groups, taps, taps)))

    def convolve(x, weight):
        return torch.conv2d(x, weight, groups=groups).relu()

    module = make_fx(convolve, tracing_mode="fake")(x.to("ocl"), weight.to("ocl"))
    layouts.choose(module.graph)
    assert any(node.kwargs.get("memory_format") is torch.channels_last for node in module.graph.nodes) == gains
    result = torch.compile(convolve, backend="clgen", dynamic=False)(x.to("ocl"), weight.to("ocl"))
    torch.testing.assert_close(result.cpu(), convolve(x, weight), rtol=1e-4, atol=1e-4)
    assert result.is_contiguous()


@pytest.mark.parametrize("needs_gradient", [False, True])
@pytest.mark.parametrize(
    "cut",
    [
        lambda y: y.chunk(2, 1),
        lambda y: [y.split([8, 24], 1)[1][:, 1:]],
        lambda y: y.unbind(1)[:2],
        lambda y: y.unsafe_chunk(2, 1),
        lambda y: y.unsafe_split_with_sizes([8, 24], 1),
    ],
    ids=["chunk", "slice_of_a_piece", "unbind", "unsafe_chunk", "unsafe_split"],
)
def test_pieces_of_a_channels_last_result_have_eager_strides(monkeypatch, cut, needs_gradient):
    monkeypatch.setattr(layouts, "prefers_channels_last", lambda image: True)
    x, weight = randn(2, 32, 6, 6), randn(32, 32, 3, 3, seed=1).requires_grad_(needs_gradient)

    def pieces(x, weight):
        return cut(torch.conv2d(x, weight))

    results = torch.compile(pieces, backend="clgen", dynamic=False)(x.to("ocl"), weight.to("ocl"))
    for result, expected in zip(results, pieces(x, weight), strict=True):
        assert result.stride() == expected.stride()
        torch.testing.assert_close(result.cpu(), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    "seen_as", [lambda y: y, lambda y: y.t()[1:], lambda y: y.unsafe_chunk(2)[1]], ids=["whole", "view", "piece"]
)
def test_a_clamped_result_may_be_updated_in_place(seen_as):
    def block(x):
        return seen_as(functional.relu6(x * 4))

    gradients = []
    for function, device in (block, "cpu"), (torch.compile(block), "ocl"):
        x = randn(4, 4).to(device).requires_grad_()
        function(x).add_(5).square().sum().backward()
        gradients.append(x.grad.cpu())
    torch.testing.assert_close(*gradients)


def noisy(x):
    return functional.dropout(x.exp(), 0.5) * torch.rand(x.shape, device=x.device)


@pytest.mark.parametrize(
    "block",
    [
        noisy,
        pytest.param(lambda x: functional.scaled_dot_product_attention(x, x, x), marks=pytest.mark.sweep),
        pytest.param(
            lambda x: functional.scaled_dot_product_attention(x, x, x, dropout_p=0.5), marks=pytest.mark.sweep
        ),
    ],
)
def test_a_checkpointed_block_draws_the_same_numbers_again(block):
    results = []
    for function in block, torch.compile(lambda x: checkpoint(block, x, use_reentrant=False), fullgraph=True):
        torch.manual_seed(1)
        x = on_device(1, 2, 8, 8).requires_grad_()
        first, second = function(x), function(x)
        gradients = [torch.autograd.grad(y.square().sum(), x)[0] for y in (first, second)]
        results.append([first, second, *gradients, torch.rand(4, device="ocl")])
    torch.testing.assert_close(*results)
