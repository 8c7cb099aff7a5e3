"""bitsandbytes' optimizers, against their own steps on the CPU."""

import copy

import pytest
import torch

from tests.bridge.compare import randn
from tests.libraries.layers import temporary_bytes
from torch_bridge.integrations.bitsandbytes import optimizers

bnb = pytest.importorskip("bitsandbytes")
pytestmark = pytest.mark.sweep

KINDS = {
    "AdamW": {},
    "AdEMAMix": {"t_alpha": 4, "t_beta3": 4},
    "SGD": {"momentum": 0.9},
    "Lion": {},
    "RMSprop": {},
    "Adagrad": {},
    "LAMB": {"max_unorm": 0.5},
    "LARS": {"momentum": 0.9},
}


def assert_same_steps(make, start):
    """The device begins each step from the CPU's state, so that a code which rounds the other way does not spread."""
    parameters = ours, theirs = [torch.nn.Parameter(start.to(device, copy=True)) for device in ("ocl", "cpu")]
    here, there = (make([each]) for each in parameters)
    for step in range(3):
        theirs.grad = randn(*start.shape, dtype=start.dtype, seed=step + 1)
        ours.grad, before = theirs.grad.to("ocl"), theirs.detach().clone()
        here.step(), there.step()
        assert not torch.equal(theirs, before)
        torch.testing.assert_close(ours.detach().cpu(), theirs.detach())
        for name, expected in there.state[theirs].items():
            actual = here.state[ours][name]
            if getattr(expected, "dtype", None) is torch.uint8:
                # The CPU's encoder goes through a grid of 65,536 points.
                table = there.state[theirs][name.replace("state", "qmap")]
                differ = (table[actual.cpu().long()] - table[expected.long()]).abs() > 2**-14
                assert differ.float().mean() < 0.02 and (actual.cpu().int() - expected)[differ].abs().le(1).all()
            else:
                torch.testing.assert_close(actual, expected, check_device=False)
        here.load_state_dict(copy.deepcopy(there.state_dict()))


@pytest.mark.parametrize("kind", KINDS)
def test_states_in_32_bits(kind):
    assert_same_steps(
        lambda each: getattr(bnb.optim, kind)(each, lr=0.1, weight_decay=0.1, **KINDS[kind]), randn(9, 33)
    )


@pytest.mark.parametrize("kind", list(KINDS)[:6])
def test_states_in_8_bits(kind):
    make = getattr(bnb.optim, f"{kind}8bit")
    assert_same_steps(lambda each: make(each, lr=0.1, weight_decay=0.1, **KINDS[kind]), randn(70, 63))


def test_a_parameter_in_16_bits_and_another_layout():
    assert_same_steps(lambda each: bnb.optim.Adam8bit(each, lr=0.1), randn(63, 70, dtype=torch.bfloat16).T)


def test_a_large_parameter_is_updated_in_pieces(monkeypatch):
    monkeypatch.setattr(optimizers, "_PIECE", 2048)
    assert_same_steps(lambda each: bnb.optim.Adam8bit(each, lr=0.1), start := randn(130, 127))
    parameter = torch.nn.Parameter(start.to("ocl"))
    parameter.grad = torch.ones_like(parameter)
    assert temporary_bytes(bnb.optim.Adam8bit([parameter]).step) < start.nbytes / 2


def test_a_paged_optimizer_says_that_it_does_not_page_and_works():
    with pytest.warns(UserWarning, match="Paged optimizers are not supported on (ocl|cpu)") as said:
        assert_same_steps(lambda each: bnb.optim.PagedAdamW8bit(each, lr=0.1), randn(70, 63))
    assert any("on ocl" in str(each.message) for each in said)


def test_skip_zeros_is_refused_by_name():
    parameter = torch.nn.Parameter(torch.ones(4, device="ocl"))
    parameter.grad = torch.ones_like(parameter)
    with pytest.raises(NotImplementedError, match="skip_zeros"):
        bnb.optim.optimizer.Optimizer2State("adam", [parameter], skip_zeros=True).step()


def test_a_parameter_in_float64_takes_the_cpus_step():
    results = []
    for device in ("ocl", "cpu"):
        parameter = torch.nn.Parameter(randn(40, dtype=torch.float64).to(device))
        parameter.grad = randn(40, seed=1, dtype=torch.float64).to(device)
        bnb.optim.Adam([parameter], lr=0.1).step()
        results.append(parameter.detach().cpu())
    torch.testing.assert_close(*results, rtol=1e-6, atol=1e-6)
