"""On a GPU, a small graph gives a launch each buffer once, and the rest as one struct. Any device can run that."""

import pytest
import torch

from clgen.ir.dtypes import float16
from clgen.ir.plan import Pointer
from clgen.ir.targets import TARGETS
from clgen.kernels.few_parameters import with_few_parameters
from clgen.kernels.gemm.examples import examples
from tests.bridge.compare import randn
from tests.compiler.test_decoding import arguments, decode
from tests.portability import compilers
from torch_bridge.compiler import lowering, segment


@pytest.fixture
def pointers(monkeypatch):
    """Of each launch in the graphs that are compiled: the slots of its buffers, and those of its bare offsets."""
    found = []

    def lower(*given):
        commands = lowering.lower(*given)
        for command in commands.commands:
            for launch in command.launches:
                own = [each for each in launch.arguments if isinstance(each, Pointer)]
                found.append(
                    [[command.places[it.slot][0] for it in own if it.has_buffer is has] for has in (True, False)]
                )
        return commands

    monkeypatch.setattr(lowering, "_is_launch_bound", lambda steps, visible: True)
    monkeypatch.setattr(segment, "lower", lower)
    return found


def layers(table, x):
    """Reads one input at two places and in two dtypes, and has several temporaries alive at once."""
    first, second = (x @ table[:8]).softmax(1), (x @ table[8:]).softmax(1)
    return first @ second.t(), table[1:] + table.view(torch.int32)[:-1] % 3


def check_layers():
    compiled = torch.compile(layers)
    for seed in range(3):  # later calls go through the native front, here at other offsets
        table, x = randn(16 + 4 * seed, 12, seed=seed), randn(5, 8, seed=seed)
        actual = compiled(table.to("ocl")[4 * seed :], x.to("ocl"))
        torch.testing.assert_close(actual, layers(table[4 * seed :], x), check_device=False)


def test_each_buffer_is_given_once(pointers):
    check_layers()
    assert any(offsets for _, offsets in pointers)
    for buffers, offsets in pointers:
        assert len(buffers) == len(set(buffers)) and set(offsets) <= set(buffers)


@pytest.mark.parametrize("count", [3, 9])
def test_a_batch_that_is_not_full_shares_too(pointers, count):
    def sums(*tensors):
        return [(each * 2 + 1).cumsum(0) for each in tensors]

    given = [randn(5 + at, 7, seed=at) for at in range(count)]
    actual = torch.compile(sums, dynamic=False)(*(each.to("ocl") for each in given))
    torch.testing.assert_close(actual, sums(*given), check_device=False)
    assert max(len(buffers) for buffers, _ in pointers) == count + 1


def test_a_workspace_in_several_pieces_shares_nothing(pointers, monkeypatch):
    monkeypatch.setattr(lowering, "_LARGEST_PIECE", 512)
    check_layers()
    assert pointers and not any(offsets for _, offsets in pointers)


@pytest.mark.sweep
def test_a_decoder_writes_its_cache_as_in_eager_mode(pointers):
    own, eager = (arguments(1, torch.bfloat16, "ocl") for _ in range(2))
    compiled = torch.compile(decode)
    for _ in range(3):
        torch.testing.assert_close((compiled(*own), own), (decode(*eager), eager), rtol=0, atol=0)
    assert any(offsets for _, offsets in pointers)


def test_numbers_of_every_width_and_a_fault_reach_their_fields(pointers):
    def mixed(x, small, wide, index):
        return (x[index] * 1.5 + torch.rand_like(x[0]) // 2, small * 3 + 1, wide * (2 - 1j) + 0.5)

    compiled = torch.compile(mixed)
    given = randn(5, 7), torch.arange(9, dtype=torch.int8), randn(6).cfloat()
    for row in range(3):
        actual = compiled(*(each.to("ocl") for each in (*given, torch.tensor([row]))))
        torch.testing.assert_close(actual, mixed(*given, torch.tensor([row])), check_device=False)
    with pytest.raises(IndexError):
        compiled(*(each.to("ocl") for each in (*given, torch.tensor([5]))))[0].cpu()
    assert pointers


@pytest.mark.parametrize("chip", ["gfx1100", "acm-g10", "sm_86"])
def test_the_struct_stays_out_of_private_memory(chip):
    """Products that run side by side pick their fields at run time."""
    if not compilers.is_installed(chip):
        pytest.skip("scripts/install_compilers.sh has not been run")
    problem, info = examples(float16)["decoding"], TARGETS[chip]
    homes = range(len(problem.inputs) + len(problem.outputs) + 1)
    (launch,) = with_few_parameters(problem.plan(problem.default(info), info), homes, info).launches
    assert launch.parameter_count == len(homes)
    assert not compilers.compile_for(chip, launch.source.text, []).spilled
