"""Collectives and DistributedDataParallel between two processes."""

from pathlib import Path

import pytest
import torch
from torch import nn

from tests.distributed.launching import run_together, torchrun

HERE = Path(__file__).parent


@pytest.mark.parametrize(
    ("backend", "checks"),
    [
        ("default", ["collectives", "views", "waiting", "batch_norm", "failure"]),
        pytest.param("gloo", ["collectives", "options"], marks=pytest.mark.sweep),
    ],
)
def test_two_ranks(backend, checks, tmp_path):
    run_together(*([HERE / "ranks.py", rank, tmp_path / "store", backend, *checks] for rank in range(2)))


@pytest.mark.sweep
def test_the_torchrun_example_gives_the_weights_of_one_process_on_the_joined_batch(tmp_path):
    example = HERE.parents[1] / "examples" / "train_distributed.py"
    torchrun(example, tmp_path / "weights.pt")

    torch.manual_seed(0)
    inputs = torch.randn(10, 48, 8)
    model = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 8))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    for x in inputs:
        optimizer.zero_grad()
        nn.functional.mse_loss(model(x), x.sin()).backward()
        optimizer.step()
    torch.testing.assert_close(torch.load(tmp_path / "weights.pt", map_location="cpu"), model.state_dict())
