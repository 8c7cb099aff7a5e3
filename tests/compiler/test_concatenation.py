"""Fusion through `cat`, `stack` and strided writes, and through the literals that unpacking uses."""

import pytest
import torch

from tests.bridge.compare import randn


def random_bytes(*shape):
    return torch.randint(256, shape, dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


def rotate_halves(x, angles):
    angles = torch.cat([angles, angles], -1)
    return x * angles + torch.cat([-x[..., 4:], x[..., :4]], -1) * (1 - angles)


def rotate_pairs(x, angles):
    even, odd = x[..., 0::2], x[..., 1::2]
    return torch.stack([even * angles - odd, odd * angles + even], -1).flatten(-2) + x


def interleave(x, angles):
    result = torch.empty_like(x)
    result[..., 0::2], result[..., 1::2] = x[..., :4] * angles, x[..., 4:].abs()
    return result * 3


def nest(x, angles):
    return torch.cat([torch.cat([-x[..., :4], x[..., 4:] * angles], -1), x * 2], -1).relu()


def take_pieces_back(x, angles):
    return torch.stack([x, -x, x * x])[1:, ..., :4] + angles


@pytest.mark.parametrize(
    "function",
    [
        rotate_halves,
        *(pytest.param(each, marks=pytest.mark.sweep) for each in (interleave, rotate_pairs, nest, take_pieces_back)),
    ],
)
def test_equal_pieces_fuse_with_what_is_around_them(launches, function):
    arguments = randn(2, 3, 8).bfloat16(), randn(3, 4, seed=1).bfloat16()
    on_device, compiled = [each.to("ocl") for each in arguments], torch.compile(function)
    assert len(launches(compiled, *on_device)) == 1
    torch.testing.assert_close(compiled(*on_device).cpu(), function(*arguments), rtol=0, atol=0)


def test_a_concatenation_keeps_the_payloads_of_nans(launches):
    bits = torch.tensor([[0x7C01, 0x7D55, 1, -1]], dtype=torch.int16)
    first, second = (each.view(torch.float16).to("ocl") for each in (bits, bits.flip(1)))
    compiled = torch.compile(lambda first, second: torch.cat([first, second], 1))
    assert len(launches(compiled, first, second)) == 1
    assert torch.equal(compiled(first, second).cpu().view(torch.int16), torch.cat([bits, bits.flip(1)], 1))


@pytest.mark.sweep
def test_a_piece_keeps_the_value_from_before_an_update():
    def function(x):
        doubled = x * 2
        x.add_(1)
        return torch.cat([doubled, x, x.flip(0)]), doubled

    x, on_device = randn(5), randn(5).to("ocl")
    torch.testing.assert_close((torch.compile(function)(on_device), on_device), (function(x), x), check_device=False)


@pytest.mark.sweep
def test_pieces_that_can_be_epilogues_stay_so(launches):
    def function(x, first, second):
        return torch.cat([(x @ first).relu(), (x @ second).tanh()], 1)

    arguments = [randn(8, 8, seed=seed).to("ocl") for seed in range(3)]
    compiled = torch.compile(function)
    assert "clgen_broadcast" not in launches(compiled, *arguments)
    torch.testing.assert_close(compiled(*arguments), function(*arguments))


@pytest.mark.parametrize(
    "make_shifts",
    [
        lambda device: torch.tensor([0, 4], dtype=torch.uint8, device=device).view(2, 1),
        lambda device: torch.tensor([4, 0]).view(2, 1).to(device, torch.uint8),
    ],
    ids=["on the device", "on the host"],
)
def test_blocks_of_nibbles_unpack_in_one_launch(launches, make_shifts):
    def unpack(blocks):
        scales = blocks[:, :2].view(torch.float16).clone()
        nibbles = (blocks[:, None, 2:] >> make_shifts(blocks.device)) & 15
        return scales * (nibbles.flatten(1).to(torch.int8) - 8)

    blocks, compiled = random_bytes(6, 18), torch.compile(unpack)
    assert len(launches(compiled, blocks.to("ocl"))) == 1
    torch.testing.assert_close(compiled(blocks.to("ocl")).cpu(), unpack(blocks), rtol=0, atol=0, equal_nan=True)


@pytest.mark.sweep
def test_a_literal_that_is_returned_or_updated_is_new_at_each_call():
    def function(x):
        table = torch.tensor([0.5, -2.0, 7.0]).to(x.device)
        return table.add_(x), torch.tensor([3, 1, 4, 1, 5, 9], device=x.device)

    compiled = torch.compile(function)
    for _ in range(2):
        total, digits = compiled(torch.ones(3).to("ocl"))
        assert total.tolist() == [1.5, -1, 8] and digits.tolist() == [3, 1, 4, 1, 5, 9]
        digits.zero_()


@pytest.mark.sweep
def test_a_long_chain_of_exchanges_compiles():
    def exchanges(a, b):
        for step in range(40):
            chosen = torch.arange(64, device=a.device) % (step + 2) == 0
            a, b = torch.where(chosen, a, b), torch.where(chosen, b, a)
        return a, b

    pair = torch.arange(64.0), -torch.arange(64.0)
    actual = torch.compile(exchanges)(*(each.to("ocl") for each in pair))
    torch.testing.assert_close(actual, exchanges(*pair), rtol=0, atol=0, check_device=False)
