"""What `clgen selftest` runs in a child process: the first things that a user of torch tries."""

import torch
from torch import nn

from clgen.config import config
from torch_bridge.device.state import DEVICE_TYPE
from torch_bridge.ocl import devices


class FirstSteps:
    """Each check returns what is wrong, or nothing."""

    def open(self, index: int) -> str:
        config.fallback = "error"
        devices.set_device(index)
        return str(torch.__version__)

    def print_a_tensor(self) -> str:
        text = repr(torch.tensor([0.75, 1.125], device=DEVICE_TYPE) * 2)
        return "" if "[1.5000, 2.2500]" in text else f"1.5 and 2.25 are printed as {text}"

    def train_in_mixed_precision(self) -> str:
        actual, expected = _losses(DEVICE_TYPE), _losses("cpu")
        if torch.allclose(actual, expected, rtol=0.02, atol=0):
            return ""
        return f"the losses are {actual.tolist()}, but in float32 on the CPU {expected.tolist()}"


def _losses(device: str) -> torch.Tensor:
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 16)).to(device)
    x, labels, losses = torch.randn(16, 16).to(device), torch.arange(16).to(device), []
    optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
    scaler = torch.amp.GradScaler(DEVICE_TYPE, init_scale=256.0, enabled=device == DEVICE_TYPE)
    for _ in range(5):
        optimizer.zero_grad()
        with torch.autocast(DEVICE_TYPE, torch.float16):
            loss = nn.functional.cross_entropy(model(x), labels)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        losses.append(loss.item())
    return torch.tensor(losses)
